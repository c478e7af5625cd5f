import { once } from 'node:events';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import type { Workspace } from '../../src/core/ports/sandbox.js';
import { Trailer } from '../../src/infra/sandbox/bubblewrap/trailer.js';
import { findProgram } from '../../src/lib/host.js';
import { newId } from '../../src/lib/ids.js';
import { never } from '../support/model.js';
import { throughRunner } from '../support/runners.js';
import { exec, hasGvisor, LIMITS, openPool } from '../support/sandboxes.js';
import { AMPLE_S, until } from '../support/servers.js';
import { gvisorTest, sandboxTest } from '../support/world.js';

const unusedBlobs = { put: () => never, get: () => never };

describe.each([
  ['bubblewrap', 'on a worker'],
  ['rlimits', 'on a worker'],
  ['gvisor', 'on a worker'],
  ['emulated', 'on a worker'],
  ['bubblewrap', 'through a runner'],
  ['gvisor', 'through a runner'],
] as const)('%s %s', (kind, place) => {
  const all = kind === 'emulated' ? test : hasGvisor(kind) ? gvisorTest : sandboxTest;
  let pool: Pick<Awaited<ReturnType<typeof openPool>>, 'folder' | 'hold' | 'close'>;
  let workspace: Workspace;
  const run = async (script: string, options = {}) => exec(await workspace.open(null, LIMITS), script, options);
  beforeAll(async () => {
    process.env.HOST_CANARY = 'from-the-environment';
    const local = await openPool(
      findProgram('bwrap') && (!hasGvisor(kind) || findProgram('runsc')) ? kind : 'emulated',
    );
    pool = place === 'on a worker' ? local : throughRunner(local);
  });
  beforeEach(() => {
    workspace = pool.hold(newId('ses'), 1, unusedBlobs);
  });
  afterEach(() => workspace.release(false));
  afterAll(() => pool.close());

  all('a command runs in /workspace, and gives its output and exit code', async () => {
    expect(await run('pwd; echo é汉 >&2; exit 7')).toMatchObject({ output: '/workspace\né汉\n', status: 7 });
  });

  if (kind !== 'emulated' && place === 'on a worker')
    all('a command in a sandbox that has gone with its folder ends as killed', async () => {
      const hasFolder = () => readdirSync(pool.folder).some((name) => name.startsWith('ws_'));
      const sandbox = await workspace.open(null, LIMITS);
      expect(hasFolder()).toBe(true);
      workspace.release(false);
      await until(() => !hasFolder(), 'the folder to go');
      expect(await exec(sandbox, 'echo late')).toMatchObject({ status: 'killed', output: '' });
    });

  all('files last between commands, and the shell does not', async () => {
    await run('mkdir d; cd d; X=1; echo kept > f');
    expect(await run('cat d/f; echo "[$X]"')).toMatchObject({ output: 'kept\n[]\n' });
  });

  all('there is no input unless some is given, and a large script is fine', async () => {
    expect(await run('cat')).toMatchObject({ output: '', status: 0 });
    expect(await run(`cat # ${'x'.repeat(300_000)}`, { stdin: 'given' })).toMatchObject({ output: 'given' });
  });

  all('a timeout and a cancel end a busy loop, and the next command works', async () => {
    const loop = 'while true; do sleep 0.01; done';
    expect(await run(`echo a > e; ${loop}`, { timeoutMs: AMPLE_S * 1000 })).toMatchObject({ status: 'timeout' });
    const stop = new AbortController();
    const cancelled = run(`echo a > f; ${loop}`, { signal: stop.signal });
    const isWritten = (home: string) => existsSync(join(pool.folder, home, 'files/f'));
    await until(() => readdirSync(pool.folder).some(isWritten), 'the loop');
    stop.abort();
    expect(await cancelled).toMatchObject({ status: 'cancelled' });
    expect(await run('touch g', { signal: AbortSignal.abort() })).toMatchObject({ status: 'cancelled' });
    expect(await run('ls')).toMatchObject({ output: 'e\nf\n' });
  });

  all("it sees none of the host's files or environment, nor another sandbox", async () => {
    const canary = join(pool.folder, 'private', 'canary');
    writeFileSync(canary, 'from-a-file');
    const other = pool.hold('other', 1, unusedBlobs);
    await exec(await other.open(null, LIMITS), 'echo from-a-neighbour | tee /tmp/n n');
    const { output } = await run(
      `env; cat ${canary} /tmp/n ../*/files/n ../../*/files/n /proc/1/environ; ln -s ${canary} l; cat l; ls /root /etc/shadow; echo done`,
    );
    other.release(false);
    expect(output).toContain('done');
    expect(output).not.toMatch(/from-(the|a)-|^\/etc\/shadow/m);
  });

  all('it has no network', async () => {
    let connections = 0;
    const server = createServer((socket) => socket.end(`${++connections}`)).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const { port } = server.address() as { port: number };
    await run(`curl -m 2 http://127.0.0.1:${port}; echo x > /dev/tcp/127.0.0.1/${port}`);
    server.close();
    expect(connections).toBe(0);
  });

  if (kind === 'emulated') return;

  all('output arrives while the command runs, and commands run side by side', async () => {
    const sandbox = await workspace.open(null, LIMITS);
    const signal = new AbortController().signal;
    const script = 'echo waiting; until [ -e go ]; do sleep 0.01; done';
    expect(
      await sandbox.exec({ script, signal, timeoutMs: 20_000, onOutput: () => void run('touch go') }),
    ).toMatchObject({ status: 0 });
  });

  all('a background child does not hold a command up, lives on, and writes into no later one', async () => {
    expect(await run('(until [ -e go ]; do sleep 0.01; done; echo late; touch done) & echo ok')).toEqual({
      output: 'ok\n',
      status: 0,
      lingering: true,
    });
    expect(await run('touch go; until [ -e done ]; do sleep 0.01; done')).toMatchObject({ output: '', status: 0 });
  });

  all('a timeout ends the whole process group, and one that escapes it costs the sandbox', async () => {
    const { id } = await workspace.open(null, LIMITS);
    await run("trap '' TERM; sleep 60 & sleep 60", { timeoutMs: 200 });
    await expect.poll(async () => (await run('cat /proc/[0-9]*/comm')).output).not.toContain('sleep');
    expect(await workspace.open(null, LIMITS)).toMatchObject({ id });
    expect(await run('setsid sleep 60', { timeoutMs: 200 })).toMatchObject({ status: 'timeout' });
    expect((await run('cat /proc/[0-9]*/comm')).output).not.toContain('sleep');
  });

  all('a command that kills all it can, or its own group, harms only itself', async () => {
    expect(await run('kill -9 1; kill -9 -1')).toMatchObject({ status: 'killed' });
    expect(await run('kill 0')).toMatchObject({ status: 143 });
    expect(await run('echo alive')).toMatchObject({ output: 'alive\n' });
  });

  all('it is not root, holds no descriptor of ours, and can write only its own folders', async () => {
    const { output } = await run(
      'id -u; grep CapEff /proc/self/status; ls /proc/self/fd | xargs; for d in / /usr /etc /dev /run/reprise; do touch $d/x 2>/dev/null && echo wrote $d; done; true',
    );
    expect(output).toBe('1000\nCapEff:\t0000000000000000\n0 1 2 3\n');
  });

  all('memory and processes are limited', async () => {
    // It keeps what it has taken, since without cgroups gVisor's memory is only looked at now and then.
    const hog = await run(`perl -e 'vec($x, 400 * 2**20, 8) = 1; sleep 60' && echo survived`, { timeoutMs: 120_000 });
    expect([hog.output.includes('survived'), hog.status === 'timeout']).toEqual([false, false]);
    // gVisor takes many seconds to start 512, so there the limit is read, and a lower one is tried.
    if (hasGvisor(kind)) expect((await run('ulimit -Hu')).output).toBe('512\n');
    const [lower, count] = hasGvisor(kind) ? ['ulimit -u 20;', 30] : ['', 600];
    const { output, status } = await run(
      `${lower} sh -c 'for i in $(seq ${count}); do sleep 60 & done; echo survived'`,
    );
    expect([output.includes('survived'), status === 'timeout']).toEqual([false, false]);
  });
});

test('the trailer is found wherever the stream is cut', () => {
  const stream = Buffer.from('out\0put\0MA\0MARK042late');
  for (let cut = 0; cut <= stream.length; cut++) {
    const trailer = new Trailer('MARK');
    const output = Buffer.concat([trailer.take(stream.subarray(0, cut)), trailer.take(stream.subarray(cut))]);
    expect([output.toString(), trailer.code]).toEqual(['out\0put\0MAlate', 42]);
  }
});

sandboxTest('a workspace stays warm for the next lease only, and not for long', async () => {
  const pool = await openPool('bubblewrap', 500);
  const visit = async (epoch: number) => {
    const workspace = pool.hold('session', epoch, unusedBlobs);
    const { id } = await workspace.open(null, LIMITS);
    workspace.release(true);
    return id;
  };
  const [first, second, afterAnotherHolder] = [await visit(1), await visit(2), await visit(4)];
  expect([second === first, afterAnotherHolder === first]).toEqual([true, false]);
  await expect.poll(() => readdirSync(pool.folder).filter((name) => name.startsWith('ws_'))).toEqual([]);
  await pool.close();
});
