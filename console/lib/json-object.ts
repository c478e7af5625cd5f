/** What a person typed as a JSON object, or an error that says what is wrong with it. */
export function parseObject(text: string): Record<string, unknown> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new Error(`That is not JSON: ${(error as Error).message}`);
  }
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw new Error('That must be a JSON object, in { }.');
  return value as Record<string, unknown>;
}
