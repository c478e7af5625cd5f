import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { renderMarkdown, splitFinished } from '../../src/cli/terminal/markdown.js';
import { bash, inOrder, latch, never, turns } from '../support/model.js';
import { folderWith, openTerminal } from '../support/terminal.js';
import { testWith, useWorld } from '../support/world.js';

const w = useWorld();
const terminalTest = testWith('tmux');
const plain = (source: string) => renderMarkdown(source, (_, text) => text, 30);

test('Markdown is wrapped, indented and aligned, and cannot command the terminal', () => {
  const source =
    '# Plan\n\n1. **Bold** and `a<b` & more words than fit\n   - [x] [here](http://a.test)\n\n> said\n\n|a|bb|\n|-|-|\n|ccc|d|\n\n```\n\x1b[2J\n```';
  expect(plain(source)).toBe(
    'Plan\n\n1. Bold and a<b & more words\n   than fit\n   • [x] here (http://a.test)\n\n│ said\n\na    bb\nccc  d\n\n  \\u{1b}[2J',
  );
});

test('Markdown reads the same however it is cut into deltas', () => {
  const block = fc.constantFrom(
    '# h',
    'text *a*',
    '1. x',
    '2. y',
    '- z',
    '```\na\n\nb\n```',
    '> q',
    '|a|\n|-|\n|b|',
    '===',
  );
  const source = fc.array(fc.tuple(block, fc.constantFrom('\n', '\n\n'))).map((parts) => parts.flat().join(''));
  fc.assert(
    fc.property(source, fc.integer({ min: 1, max: 9 }), (text, step) => {
      let [printed, shown] = [0, [] as string[]];
      for (let end = step; end < text.length; end += step) {
        const [finished] = splitFinished(text.slice(printed, end));
        printed += finished.length;
        shown = [...shown, plain(finished)];
      }
      expect([...shown, plain(text.slice(printed))].filter(Boolean).join('\n\n')).toBe(plain(text));
    }),
    { seed: 1, numRuns: 300 },
  );
});

terminalTest('chat streams Markdown above the typing, steers, cancels and resumes', async () => {
  const { opened, open } = latch();
  w.model.script = inOrder(
    { say: ['# Plan\n\n- **first**\n', '- sec', opened, 'ond'], calls: [bash('echo worked')] },
    { say: ['still going', never] },
  );
  const terminal = openTerminal(w, ['chat']);
  await terminal.shows(/^>$/m);
  terminal.enter('begin');
  await terminal.shows(/• sec\n. Thinking/);
  const steer = `use tabs ${'and not spaces '.repeat(5)}please`;
  terminal.type(steer);
  await terminal.shows(/Thinking.*\n> use tabs.*\n.*please$/);
  terminal.press('Enter');
  await terminal.shows(/please\n(.*\n)*. Thinking.*\n>$/);
  open();
  await terminal.shows(/still going\n. Thinking/);
  expect(w.model.last.input).toBe(steer);
  terminal.press('C-c');
  await terminal.shows(/cancelled\n.*tokens in.*\n>$/);
  const told =
    /> begin\nPlan\n\n\n> use tabs.*please\n• first\n• second\n\n● bash echo worked\n {2}worked\nstill going\n\ncancelled\n/;
  expect(terminal.screen('-J').replace(/ +$/gm, '')).toMatch(told);
  expect(terminal.screen('-e')).toContain('\x1b[1mfirst');
  terminal.press('C-d');
  await terminal.shows(/chat --resume ses_\w+\nexit 0/);

  const again = openTerminal(w, ['chat', '--resume'], { NO_COLOR: '1' });
  await again.shows(/> begin.*still going.*\n>$/s);
  again.enter('first line\rsecond line');
  await again.shows(/finished/);
  expect([w.model.last.said[0]?.text, w.model.last.input]).toEqual(['begin', 'first line\nsecond line']);
  expect(again.screen('-e')).not.toContain('\x1b');
});

for (const start of ['chat', 'run'])
  terminalTest(`${start} asks for approvals inline, and offers the folder's changes`, async () => {
    await w.api.post('/v1/agents', { name: 'careful', permissions: { mode: 'ask_all' } });
    const dir = folderWith(w, { 'a.txt': 'a\n' });
    w.model.script = turns(bash('rm a.txt #\r\x1b[2Kls'), bash('echo elsewhere'), bash('echo b >> a.txt'));
    const terminal = openTerminal(w, [start, '-a', 'careful', '-d', dir, ...(start === 'run' ? ['go'] : [])]);
    if (start === 'chat') await terminal.shows(/^>$/m).then(() => terminal.enter('go'));
    await terminal.shows(/command: rm a.txt #\\u\{d\}\\u\{1b\}\[2Kls\nAllow\?.*$/);
    terminal.enter('no, keep it');
    await terminal.shows(/command: echo elsewhere\nAllow\?.*$/);
    const [{ session_id, call_id }] = await w.api.all('/v1/actions');
    await w.api.post(`/v1/sessions/${session_id}/actions/${call_id}`, { decision: 'allow' });
    await terminal.shows(/command: echo b >> a.txt\nAllow\?.*$/);
    terminal.enter('y');
    await terminal.shows(/modified a.txt\n@@.*\n a\n\+b\nApply these changes\?.*$/);
    expect(w.model.last.results.slice(0, 2)).toEqual([expect.stringContaining('keep it'), 'elsewhere\n']);
    terminal.enter('y');
    await terminal.shows(start === 'run' ? /Applied.*exit 0/s : /Applied.*\n>$/);
    expect([readFileSync(join(dir, 'a.txt'), 'utf8'), terminal.screen().includes('Allow?')]).toEqual(['a\nb\n', false]);
  });

terminalTest('a secret that is typed is not shown', async () => {
  const terminal = openTerminal(w, ['secrets', 'set', 'TOKEN']);
  await terminal.shows(/Value of TOKEN:/);
  terminal.enter('hunter22');
  await terminal.shows(/exit/);
  expect(terminal.screen()).toBe('Value of TOKEN:\nTOKEN: set\nexit 0');
});
