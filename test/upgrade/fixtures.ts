// What make-fixtures.ts writes for a release, and the tests read.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { PACKAGE_ROOT } from '../../src/lib/host.js';
import type { Client } from '../support/client.js';
import type { Since02 } from './since-0.2.js';
import type { Since03 } from './since-0.3.js';

export const FIXTURES: string = join(PACKAGE_ROOT, 'test/upgrade/fixtures');
export const SECRET = 'the-vault-opens-at-dawn';
export const PROVIDER_KEY = 'the-orchards-own-provider-key';

export interface WaitingRun {
  session: string;
  run: string;
  call_id: string;
}

/** The content of record.json.gz. Its keys open nothing but the fixtures. */
export interface ReleaseRecord {
  madeAt: string;
  key: string;
  readOnlyKey: string;
  token: string;
  webhook: { id: string; secret: string };
  schedule: string;
  approval: WaitingRun;
  flow: WaitingRun;
  /** The session in export.ndjson.gz. */
  exported: string;
  /** A session without a user, which wrote a memory. */
  visitor: string;
  /** 0.1 has none. */
  since02?: Since02;
  /** Nor has 0.2. */
  since03?: Since03;
  /** By path. */
  answers: Record<string, unknown>;
}

export function readFixture(release: string, name: string): Buffer {
  return gunzipSync(readFileSync(join(FIXTURES, release, `${name}.gz`)));
}

/** JSON is parsed. Files and diffs are in base64, so that every byte counts. */
export async function answersTo(api: Client, paths: string[]): Promise<Record<string, unknown>> {
  const answers: Record<string, unknown> = {};
  for (const path of paths)
    answers[path] = /\/files\/|\/diff/.test(path) ? (await api.bytes(path)).toString('base64') : await api.get(path);
  return answers;
}
