import { isObject, type JsonObject, parseJson } from './json.js';
import { replaceLargeNumbers } from './json-numbers.js';
import { alternativesOf } from './schema-alternatives.js';

/**
 * Models often write `"3"` for 3, and likewise booleans, arrays and objects. Where the schema takes no string, a string
 * that is exactly the JSON of a type that it takes becomes that value. All else is left for validation to judge.
 */
export function coerceStrings(root: JsonObject, args: JsonObject): JsonObject {
  function coerce(parts: unknown[], given: unknown): unknown {
    const schemas = schemasOf(root, parts);
    if (schemas.length === 0) return given;
    const value = typeof given === 'string' ? parsedAs(schemas.flatMap(typesOf), given) : given;
    if (Array.isArray(value))
      return value.map((item, i) =>
        coerce(
          schemas.map((schema) => memberOf(schema.prefixItems, i) ?? schema.items),
          item,
        ),
      );
    if (!isObject(value)) return value;
    const partsFor = (key: string): unknown[] =>
      schemas.map((schema) => memberOf(schema.properties, key) ?? schema.additionalProperties);
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, coerce(partsFor(key), item)]));
  }
  return coerce([root], args) as JsonObject;
}

/** The types that the schema names for the value at a JSON Pointer, as far as that can be told without the value. */
export function typesAt(root: JsonObject, pointer: string): unknown[] {
  let schemas = schemasOf(root, [root]);
  for (const step of pointer.split('/').slice(1)) {
    const key = step.replaceAll('~1', '/').replaceAll('~0', '~');
    const parts = schemas.flatMap((schema) => [
      memberOf(schema.properties, key) ?? schema.additionalProperties,
      memberOf(schema.prefixItems, key) ?? schema.items,
    ]);
    schemas = schemasOf(root, parts);
  }
  return schemas.flatMap(typesOf);
}

function schemasOf(root: JsonObject, parts: unknown[]): JsonObject[] {
  return [...new Set(parts.flatMap((part) => alternativesOf(root, part)))];
}

function memberOf(holder: unknown, key: string | number): unknown {
  return holder && Object.hasOwn(holder, key) ? (holder as JsonObject)[key] : undefined;
}

function typesOf(schema: JsonObject): unknown[] {
  if (schema.type) return [schema.type].flat().map((type) => (type === 'integer' ? 'number' : type));
  const values = 'const' in schema ? [schema.const] : schema.enum;
  return Array.isArray(values) ? values.map(typeOf) : ['string'];
}

function typeOf(value: unknown): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

function parsedAs(types: unknown[], text: string): unknown {
  if (types.includes('string')) return text;
  try {
    const value = parseJson(replaceLargeNumbers(text, (number) => `"${number}"`));
    return types.includes(typeOf(value)) ? value : text;
  } catch {
    return text;
  }
}
