// Node 20 gives each object that is made as `{ ...old, added }` a hidden class of its own, so all code that reads such
// objects stays slow. That is about a tenth of the server's CPU. A literal that starts with `...null` means the same
// and has no such fault. Node 24 does not have it at all.
import { parseAst } from 'vite';

/** Where the literals that start with a spread, and have more after it, have that spread. */
function* leadingSpreadsIn(node) {
  const [first, second] = node.type === 'ObjectExpression' ? node.properties : [];
  if (second && first.type === 'SpreadElement') yield first.start;
  for (const child of Object.values(node)) if (child && typeof child === 'object') yield* leadingSpreadsIn(child);
}

export function withSharedShapes(code) {
  const places = [0, ...leadingSpreadsIn(parseAst(code))].sort((a, b) => a - b);
  return places.map((place, i) => code.slice(place, places[i + 1])).join('...null, ');
}
