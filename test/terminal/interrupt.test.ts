import { pipeline } from 'node:stream/promises';
import { expect, test } from 'vitest';
import { latch, never } from '../support/model.js';
import { envOf, openTerminal, resultOf, startCommand } from '../support/terminal.js';
import { testWith, useWorld } from '../support/world.js';

const w = useWorld();

/** A way to the server on which a run is accepted, but its client is not told so until `tell`. */
async function slowWay() {
  const [accepted, told] = [latch(), latch()];
  w.model.script = () => ({ say: ['a', never] });
  const relay = await w.site(async ({ method, url, body }, response) => {
    if (url.includes('/events')) await told.opened;
    const answer = await w.api.send(method, url, body ? JSON.parse(body) : undefined, { accept: 'text/event-stream' });
    if (method === 'POST' && url.endsWith('/runs')) {
      accepted.open();
      await told.opened;
    }
    response.writeHead(answer.status, { 'content-type': answer.headers.get('content-type') ?? '' });
    await pipeline(answer.body ?? [], response).catch(() => {});
  });
  return { env: { REPRISE_URL: relay.url }, accepted: accepted.opened, tell: told.open };
}

async function statuses() {
  const [{ id }] = await w.api.all('/v1/sessions');
  return (await w.api.all(`/v1/sessions/${id}/runs`)).map(({ status }) => status);
}

test.each(['SIGINT', 'SIGTERM'] as const)('%s cancels a run that the command has not heard of yet', async (signal) => {
  const { env, accepted, tell } = await slowWay();
  const child = startCommand({ ...envOf(w), ...env }, ['run', 'go']);
  const ended = resultOf(child);
  await accepted;
  child.kill(signal);
  tell();
  expect([(await ended).code, await statuses()]).toEqual([130, ['cancelled']]);
});

testWith('tmux')('so does Ctrl-C in chat, which it leaves only once there is no run', async () => {
  const { env, accepted, tell } = await slowWay();
  const terminal = openTerminal(w, ['chat'], env);
  await terminal.shows(/Ctrl-D/);
  terminal.enter('go');
  await accepted;
  terminal.press('C-c');
  terminal.type('typed');
  await terminal.shows(/typed/);
  tell();
  await terminal.shows(/cancelled\n/);
  expect(await statuses()).toEqual(['cancelled']);
  terminal.press('C-u');
  terminal.press('C-c');
  await terminal.shows(/chat --resume ses_\w+\nexit 0/);
});
