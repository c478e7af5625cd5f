import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { withSharedShapes } from '../../scripts/share-shapes.js';

test('the build changes only a literal that starts with a spread, also after text of several bytes', () => {
  const same = `const é = '😀 { ...a, b }'; const { ...rest } = { ...a }; f(...a, [...a, b], { b, ...a }, /{...a,b}/);`;
  expect(withSharedShapes(`${same} g({ ...{ ...a, b }, c });`)).toBe(
    `${same} g({ ...null, ...{ ...null, ...a, b }, c });`,
  );
});

test('copies with a field more then share their hidden class, and keep a key named __proto__', () => {
  const code = withSharedShapes(`const copies = Array.from({ length: 100 }, () => ({ ...JSON.parse('{"a":1}'), b: 2 }));
    console.log(JSON.stringify({ ...JSON.parse('{"__proto__":1}'), b: 2 }));`);
  const script = `${code} console.log(%HaveSameMap(copies[98], copies[99]));`;
  const output = execFileSync(process.execPath, ['--allow-natives-syntax', '-e', script], { encoding: 'utf8' });
  expect(output).toBe('{"__proto__":1,"b":2}\ntrue\n');
});
