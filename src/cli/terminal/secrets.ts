import { createInterface } from 'node:readline';
import { path } from '../../client/transport.js';
import { SetupError } from '../../lib/errors.js';
import type { Secret } from '../../protocol/secrets.js';
import { connect } from './connect.js';
import { type Format, minute, printList } from './print.js';
import { readPiped } from './stdin.js';

/** The value is never an argument, which the shell's history and `ps` would show. */
export async function set(name: string, query: { user?: string }): Promise<void> {
  const { http } = await connect();
  const value = process.stdin.isTTY ? await askUnseen(`Value of ${name}: `) : (await readPiped()).replace(/\r?\n$/, '');
  if (!value) throw new SetupError('There is no value, so nothing was set. Type it, or pipe it in.');
  await http.json('PUT', path`/secrets/${name}`, { query, body: { value } });
  console.log(`${name}: set`);
}

async function askUnseen(question: string): Promise<string> {
  const keyboard = createInterface({ input: process.stdin, terminal: true });
  process.stderr.write(question);
  const { value = '' } = await keyboard[Symbol.asyncIterator]().next();
  keyboard.close();
  process.stderr.write('\n');
  return value;
}

export async function list({ json, user }: Format & { user?: string }): Promise<void> {
  await printList(
    (await connect()).http.list<Secret>('/secrets', { user }),
    { name: ({ name }) => name, updated: ({ updated_at }) => minute(updated_at) },
    { json },
  );
}

export async function remove(name: string, query: { user?: string }): Promise<void> {
  await (await connect()).http.json('DELETE', path`/secrets/${name}`, { query });
  console.log(`${name}: deleted`);
}
