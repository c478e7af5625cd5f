import { expect, test } from 'vitest';
import { messageOf } from '../../src/lib/errors.js';
import { isBlockedPort } from '../../src/lib/ports.js';

/** Asks `fetch` itself, with a dispatcher that connects to nothing. */
async function fetchRefuses(port: number) {
  const dispatcher = {
    dispatch() {
      throw new Error('allowed');
    },
  };
  return (await fetch(`http://127.0.0.1:${port}`, { dispatcher } as never).catch(messageOf)) !== 'allowed';
}

test('every port that fetch refuses is known as blocked', async () => {
  const refused = [];
  for (let port = 1; port <= 65_535; port++) if (await fetchRefuses(port)) refused.push(port);
  expect(refused).toContain(10_080);
  expect(refused.filter((port) => !isBlockedPort(port))).toEqual([]);
});
