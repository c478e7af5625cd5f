import { isObject, type JsonObject } from '../lib/json.js';
import { faultInSchema } from '../lib/json-schema.js';

const MAX_SCHEMA_CHARACTERS = 100_000;

/** Why providers would refuse these parameters of a tool, and with them the whole request. */
export function faultInParameters(schema: JsonObject): string | undefined {
  const combinator = ['anyOf', 'oneOf', 'allOf', 'not', 'enum', '$ref'].find((keyword) => keyword in schema);
  if (combinator) return `providers refuse ${combinator} at the top of a tool's schema`;
  if ((schema.type ?? 'object') !== 'object') return 'its type must be "object"';
  if (JSON.stringify(schema).length > MAX_SCHEMA_CHARACTERS) return 'it is over 100,000 characters long';
  return faultInSchema(schema);
}

/** The parameters in the form that every provider takes. */
export function parametersOf({ $schema: _, ...schema }: JsonObject = {}): JsonObject {
  return { type: 'object', ...schema, properties: isObject(schema.properties) ? schema.properties : {} };
}
