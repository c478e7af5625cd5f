/** A string, so that digits inside one are passed over, or a number. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?/gis;
/** The start of a value with 16 digits or an exponent. */
const MAY_BE_LARGE = /(?:^|[\s:,[])-?\d(?:\d{15}|[\d.]*[eE])/;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?$/i;

/** Whether this JSON number would be written as another integer, or as null, once JavaScript has read it. */
function isAlteredByParsing(number: string): boolean {
  const value = Number(number);
  if (!Number.isFinite(value)) return true;
  const digits = /^(-?\d{16,})(?:\.0+)?$/.exec(number)?.[1];
  return digits !== undefined && digits !== value.toLocaleString('en-US', { useGrouping: false });
}

/** JSON text in which each number that parsing would alter, such as a 19-digit id, is a string of the same digits. */
export function quoteLargeNumbers(json: string): string {
  return replaceLargeNumbers(json, (number) => (isAlteredByParsing(number) ? `"${number}"` : number));
}

/** Whether the text is a JSON number that parsing would alter, or an integer that would be written back as 1e+21. */
export function isLargeNumber(text: string): boolean {
  return NUMBER.test(text) && (isAlteredByParsing(text) || /^-?\d{22,}$/.test(text));
}

export function replaceLargeNumbers(json: string, replace: (number: string) => string): string {
  if (!MAY_BE_LARGE.test(json)) return json;
  return json.replace(TOKEN, (token) => (isLargeNumber(token) ? replace(token) : token));
}
