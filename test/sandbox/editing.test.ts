import { describe, expect, test } from 'vitest';
import { applyHunks } from '../../src/capabilities/tools/workspace/hunks.js';
import { parsePatch } from '../../src/lib/patch-format.js';
import { bash, type Call, turns } from '../support/model.js';
import { sandboxTest, useWorld, type World } from '../support/world.js';

const textOf = (...lines: string[]) => ['*** Begin Patch', ...lines, '*** End Patch'].join('\n');
const patch = (...lines: string[]): Call => ['apply_patch', { patch: textOf(...lines) }];
const edit = (path: string, ...pairs: [string, string][]): Call => [
  'edit',
  { path, edits: pairs.map(([old_text, new_text]) => ({ old_text, new_text })) },
];
const tools = ['bash', 'edit', 'apply_patch', 'grep', 'glob'];

async function act(w: World, { files = {}, agent = {} }, ...calls: Call[]) {
  w.model.script = turns(calls);
  const session = await w.api.session({ tools, ...agent }, { files });
  await session.run('go');
  return { session, said: w.model.last.results, outcomes: (await session.outcomes()).join(' ') };
}

describe.each(['auto', 'emulated'])('with REPRISE_SANDBOX=%s', (REPRISE_SANDBOX) => {
  const w = useWorld({ env: { REPRISE_SANDBOX } });

  test('a rewritten file keeps the byte order mark and the line endings that read does not show', async () => {
    const files = { marked: '\uFEFFa\r\nb\r\n', mixed: 'a\r\nb\n', plain: 'a\n' };
    const paths = [...Object.keys(files), 'new'];
    const calls = paths.map((path): Call => ['write', { path, content: 'é\nz\n' }]);
    const { session, said } = await act(w, { files, agent: { tools: ['write'] } }, ...calls);
    expect(await Promise.all(paths.map(session.file))).toEqual(['\uFEFFé\r\nz\r\n', 'é\nz\n', 'é\nz\n', 'é\nz\n']);
    expect(said[0]).toContain('It keeps its byte order mark and CRLF line endings.');
  });

  test('edits are made together or not at all, with the nearest text or the changed lines', async () => {
    const lines = Array.from({ length: 20 }, (_, i) => `line ${i + 1}`);
    lines[9] = '\treturn price * count';
    const { session, said } = await act(
      w,
      { files: { f: `${lines.join('\r\n')}\r\n` } },
      edit('f', ['line 1\n', 'first\n'], ['    return price * count', 'pass']),
      edit('f', ['return cost * count', 'pass']),
      edit('f', ['zzz', 'pass']),
      edit('f', ['3\tline 12\n4\tline 13', 'pass']),
      edit('f', ['line 1\n', 'first\nsecond\n'], ['line 20', 'last']),
    );
    expect(said).toEqual([
      'f was not changed: in edit 2 of 2, old_text was not found. The nearest text differs only in its spaces, tabs or line breaks:\n9\tline 9\n10\t\treturn price * count\n11\tline 11',
      expect.stringContaining('The nearest text:\n9\tline 9\n10\t\treturn price'),
      expect.stringContaining('Nothing in the file is like it.'),
      expect.stringContaining('line numbers that read shows. The nearest text:\n11\tline 11\n12\tline 12'),
      'Replaced 2 matches in f.\n1\tfirst\n2\tsecond\n3\tline 2\n4\tline 3\n…\n19\tline 18\n20\tline 19\n21\tlast',
    ]);
    expect(await session.file('f')).toMatch(/^first\r\nsecond\r\nline 2\r\n[\s\S]*\r\nlast\r\n$/);
  });

  test('a patch adds, updates, moves and deletes, also one file twice', async () => {
    const { session, said } = await act(
      w,
      { files: { a: 'one\ntwo\n', run: 'x\n', old: 'x' } },
      bash('chmod 750 run'),
      patch(
        ...['*** Update File: a', '-one', '+1', '*** Update File: ./a', '-two', '+2'],
        ...['*** Update File: run', '*** Move to: bin/new run', '@@', '-x', '+y'],
        ...['*** Delete File: old', '*** Add File: old', '+anew', '', '+', ''],
      ),
      bash('stat -c %A bin/*; cat a bin/* old'),
    );
    expect([said[2], await session.files()]).toEqual(['-rwxr-x---\n1\n2\ny\nanew\n\n\n', ['a', 'bin/new run', 'old']]);
    expect(said[1]).toMatch(
      /^Updated a\.\n1\t1\n2\ttwo\n[\s\S]*Moved run to bin\/new run\.\nDeleted old\.\nAdded old\.$/,
    );
  });

  test('a patch that fails at any file leaves all as they were', async () => {
    const start = ['*** Add File: d/e/new', '+x', '*** Update File: a', '-one', '+1', '*** Delete File: b'];
    const { said } = await act(
      w,
      { files: { a: 'one\n', b: 'b\n', c: 'sum of all\n' } },
      patch(...start, '*** Update File: c', '-sum of some', '+x'),
      patch(...start, '*** Add File: c', '+x'),
      patch(...start, '*** Delete File: none'),
      patch('*** Add File: none/../c', '+x'),
      patch(...start, '*** Add File: c/beneath-a-file', '+x'),
      ['apply_patch', { patch: `*** Begin Patch\n${start.join('\n')}` }],
      bash('ls -A; cat a b c'),
    );
    expect(said).toEqual([
      expect.stringMatching(/^Nothing was changed: in c.*nearest text:\n1\tsum of all$/),
      expect.stringContaining('c exists already'),
      expect.stringContaining('no file none'),
      expect.stringContaining('Nothing was changed'),
      expect.stringContaining('Nothing was changed'),
      expect.stringContaining('must end with'),
      'a\nb\nc\none\nb\nsum of all\n',
    ]);
  });

  test('grep shows the lines around a match, and glob looks in a folder', async () => {
    const files = { 'my [app]/src/a.ts': 'a\nb\nneedle\nc\nd\n', 'b.ts': '' };
    const { said } = await act(
      w,
      { files },
      ['grep', { pattern: 'needle', context: 1 }],
      ['glob', { pattern: '**/*.ts', path: 'my [app]' }],
      ['glob', { pattern: 'src/*', path: '/workspace/my [app]/' }],
      ['glob', { pattern: '*', path: 'none' }],
    );
    const path = 'my [app]/src/a.ts';
    expect(said).toEqual([`${path}-2-b\n${path}:3:needle\n${path}-4-c`, path, path, 'There is no folder none.']);
  });

  if (REPRISE_SANDBOX === 'emulated') {
    test('the emulated shell offers no jobs, and says so when asked for one', async () => {
      const { said } = await act(w, {}, bash('ls', { tty: true }), bash('ls', { background: true }));
      expect(said).toEqual(Array(2).fill(expect.stringContaining('no jobs and no terminal')));
      expect(JSON.stringify(w.model.last.body.tools)).not.toMatch(/job|tty/);
    });
    return;
  }

  sandboxTest('every path of a patch is held to the rules, through links too', async () => {
    const rules = [
      { tool: 'write', match: '.env', decision: 'deny' },
      { tool: 'edit', match: 'lock', decision: 'deny' },
      { tool: 'read', match: 'private/**', decision: 'deny' },
      { tool: 'write', when: 'arguments.content.includes("TODO")', decision: 'deny' },
    ];
    const files = { '.env': 'A\n', lock: 'A\n', 'private/p': 'A\n', a: 'A\n' };
    const { outcomes, said } = await act(
      w,
      { files, agent: { permissions: { rules }, sandbox: { setup: 'ln -s .env link; ln -s private door' } } },
      patch('*** Add File: fine', '+x', '*** Delete File: .env'),
      patch('*** Update File: a', '*** Move to: sub/.env'),
      patch('*** Update File: link', '-A', '+B'),
      patch('*** Update File: lock', '-A', '+B'),
      patch('*** Update File: private/p', '*** Move to: public'),
      patch('*** Update File: a', '-A', '+TODO'),
      patch('*** Update File: a', '-A', '+B'),
    );
    expect(outcomes).toBe(`${'denied '.repeat(6)}ok`);
    expect(said[0]).toContain('the rule for write ".env"');
  });

  test('a rule that allows write allows a patch, and one for glob holds for its folder', async () => {
    const rules = [
      { tool: 'write', match: 'src/**', decision: 'allow' },
      { tool: 'glob', decision: 'allow' },
      { tool: 'glob', match: 'private/**', decision: 'deny' },
    ];
    const { outcomes } = await act(
      w,
      { files: { 'src/a': 'A\n', 'private/p': '' }, agent: { permissions: { mode: 'deny_unlisted', rules } } },
      patch('*** Update File: src/a', '-A', '+B'),
      patch('*** Add File: src/b', '+B', '*** Add File: b', '+B'),
      ['glob', { pattern: '*', path: 'private' }],
    );
    expect(outcomes).toBe('ok denied denied');
  });

  test('a secret near a change is masked in what is shown, and kept in the file', async () => {
    const key = `ghp_${'a1'.repeat(18)}`;
    w.model.script = ({ turn, results }) => {
      const marker = /\[redacted:\w+\]/.exec(results[0] ?? '')?.[0];
      const calls = [
        edit('f', ['x = 1', 'x = 2']),
        patch('*** Update File: f', `-key = ${marker}`, `+token = ${marker}`),
      ];
      return turn < 2 ? { calls: calls.slice(turn, turn + 1) } : { say: 'done' };
    };
    const session = await w.api.session(
      { tools },
      { files: { f: `${'#'.repeat(280)} ${key}\nkey = ${key}\nx = 1\n` } },
    );
    await session.run('go');
    expect(w.model.last.results.join()).not.toContain('ghp_');
    expect(await session.file('f')).toContain(`\ntoken = ${key}\nx = 2\n`);
  });
});

async function patched(before: Buffer | string, ...lines: string[]) {
  const files = parsePatch(`apply_patch <<'EOF'\n${textOf('*** Update File: f', ...lines)}\nEOF\n`);
  const [file] = 'fault' in files ? [] : files;
  const result = file?.kind === 'update' ? await applyHunks(Buffer.from(before), file.hunks) : files;
  return 'file' in result ? result.file : result;
}
const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le');
const latin1 = (text: string) => Buffer.from(text, 'latin1');
const TWICE = 'def a():\n  x\ndef b(n):\n  x\n';

test.each<[string, Buffer | string, string[], Buffer | string]>([
  ['mixed line ends', 'a\r\nb\nc\r\n', [' a', '+x', ' b', '-c', '+y'], 'a\r\nx\r\nb\ny\r\n'],
  ['no end to the last line', 'a\r\nb', [' b', '+c'], 'a\r\nb\r\nc'],
  ['line ends of CR alone', 'a\rb\r', ['-a', '+x'], 'x\rb\r'],
  ['a byte order mark', '\ufeffa\nb\n', ['-a', '+é'], '\ufeffé\nb\n'],
  ['UTF-16', utf16('a\r\nb\r\n'), ['-b', '+汉'], utf16('a\r\n汉\r\n')],
  ['Windows-1252', latin1('caf\xe9\nb\n'), ['-b', '+c'], latin1('caf\xe9\nc\n')],
  ['an empty file', '', ['+a'], 'a\n'],
  ['context that the model has tidied', '“a” – b  \nc\n', [' "a" - b', '-c', '+d'], '“a” – b  \nd\n'],
  ['an empty line without its space', 'a\n\nb\n', [' a', '', '-b', '+c', ''], 'a\n\nc\n'],
  ['an anchor', TWICE, ['@@ def b', '-  x', '+  y'], 'def a():\n  x\ndef b(n):\n  y\n'],
  ['an insertion after an anchor', TWICE, ['@@ def a():', '+  w'], 'def a():\n  w\n  x\ndef b(n):\n  x\n'],
  [
    'a hunk for each of two alike',
    TWICE,
    ['@@', '-  x', '+  1', '@@', '-  x', '+  2'],
    'def a():\n  1\ndef b(n):\n  2\n',
  ],
  ['the end of the file', TWICE, ['-  x', '+  y', '*** End of File'], 'def a():\n  x\ndef b(n):\n  y\n'],
  ["a unified diff's header", 'a\nb\n', ['@@ -1,2 +1,2 @@', ' a', '-b', '+$&'], 'a\n$&\n'],
])('a patch with %s', async (_, before, lines, after) => {
  expect(await patched(before, ...lines)).toEqual(Buffer.from(after));
});

test.each<[Buffer | string, string[], string]>([
  [TWICE, ['-  x', '+  y'], 'fits at line 2 and at line 4'],
  ['a\nb\n', ['@@', '-b', '+2', '@@', '-a', '+1'], 'in the order of the file'],
  [TWICE, ['@@ def c():', '-  x'], 'the line after @@'],
  [latin1('caf\xe9\n'), ['+é'], 'not UTF-8'],
  ['a\n', ['a'], 'line 4 must begin with'],
])('a patch that is in doubt is refused, with the cause (%#)', async (before, lines, cause) => {
  expect(await patched(before, ...lines)).toMatchObject({ fault: expect.stringContaining(cause) });
});
