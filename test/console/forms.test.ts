import type { Locator, Page } from 'playwright-core';
import { describe, expect } from 'vitest';
import { browserTest } from '../support/browser.js';
import { type Call, inOrder, latch, turns } from '../support/model.js';
import { useWorld } from '../support/world.js';
import { button, link, sees, shows, textsOf, useConsole } from './tab.js';

const w = useWorld();
const { open, refusals } = useConsole(w);
const ASKS = { permissions: { mode: 'ask_all' } };
const put = (path: string): Call => ['write', { path, content: 'asked' }];
const cardOf = (page: Page, text: string) => page.locator('article, .call').filter({ hasText: text });
const isEnabled = (locator: Locator) => expect.poll(() => locator.isEnabled());

/** A session that waits for leave to write a file of that name. */
async function asking(path: string) {
  w.model.script = ({ input, turn }) => (turn ? { say: 'finished' } : { calls: [put(input)] });
  const session = await w.api.session(ASKS);
  const run = await session.start(path);
  const [action] = await session.pending(run);
  return { session, run, action };
}

/**
 * Clicks the first Allow, and the last one 300 ms after `next` is on the page. It is timed in the page, whose timers
 * keep their order however the machine stalls.
 */
async function allowTwice(page: Page, next: string) {
  await isEnabled(button(page, 'Allow').first()).toBe(true);
  await page.evaluate(async (next) => {
    const allows = () => [...document.querySelectorAll<HTMLElement>('.answer .primary')];
    const isThere = () => allows().at(-1)?.closest('.card')?.textContent?.includes(next);
    allows()[0]?.click();
    if (!isThere())
      await new Promise<void>((resolve) =>
        new MutationObserver(() => isThere() && resolve()).observe(document.body, { childList: true, subtree: true }),
      );
    await new Promise((resolve) => setTimeout(resolve, 300));
    allows().at(-1)?.click();
  }, next);
}

describe('the inbox', () => {
  browserTest('an answer keeps the focus in its card, and reaches a tab in the background', async () => {
    await asking('a.txt');
    const page = await open('/approvals');
    const other = await page.context().newPage();
    // Such a tab does not poll.
    await other.addInitScript(() => Object.defineProperty(document, 'visibilityState', { value: 'hidden' }));
    await other.goto(page.url());
    await sees(other, 'Needs approval');
    await isEnabled(button(page, 'Allow')).toBe(true);
    await button(page, 'Allow').press('Enter');
    await sees(page.locator('article:focus'), 'Allowed');
    await sees(other, /^Allowed by the key /);
    await other.close();
  });

  browserTest('keeps each request in its place while others come and go', async () => {
    const [read, above] = [await asking('read.txt'), await asking('above.txt')];
    const page = await open('/approvals');
    const allow = button(cardOf(page, 'read.txt'), 'Allow');
    await isEnabled(allow).toBe(true);
    const place = await allow.boundingBox();
    await above.session.answer(above.action, { decision: 'deny' });
    const later = await asking('later.txt');
    await sees(cardOf(page, 'above.txt'), /^Denied by the key /);
    await shows(cardOf(page, 'later.txt'));
    expect([await allow.boundingBox(), await button(cardOf(page, 'above.txt'), 'Allow').isEnabled()]).toEqual([
      place,
      false,
    ]);

    await page.mouse.click((place?.x ?? 0) + 10, (place?.y ?? 0) + 10);
    await read.session.ended(read.run);
    await textsOf(page.locator('.answer b')).toEqual([
      expect.stringMatching(/^Denied by the key /),
      expect.stringMatching(/^Allowed by the key /),
      'Needs approval',
    ]);
    await shows(link(page, 'Approvals 1'));
    expect([await allow.boundingBox(), await later.session.events('action_resolved')]).toEqual([place, []]);
    await button(page, 'Clear answered').click();
    await textsOf(page.locator('.answer b')).toEqual(['Needs approval']);
  });

  browserTest('tells a request that has closed from one that newer ones have pushed off the first page', async () => {
    await asking('oldest.txt');
    const page = await open('/approvals');
    await shows(cardOf(page, 'oldest.txt'));
    w.model.script = turns(Array.from({ length: 25 }, (_, n): Call => ['ask', { n }]));
    for (let count = 0; count < 4; count++) {
      const more = await w.api.session({ client_tools: [{ name: 'ask' }] });
      await more.pending(await more.start('go'), 25);
    }
    const { session, action } = await asking('newest.txt');
    await shows(cardOf(page, 'newest.txt'));
    await session.answer(action, { decision: 'deny' });
    await sees(cardOf(page, 'newest.txt'), /^Denied by the key /);
    await sees(cardOf(page, 'oldest.txt'), 'Needs approval');
  });

  browserTest('two clicks 300 ms apart allow one request', async () => {
    const [second, first] = [await asking('second.txt'), await asking('first.txt')];
    const page = await open('/approvals');
    await allowTwice(page, 'second.txt');
    await first.session.ended(first.run);
    await button(cardOf(page, 'second.txt'), 'Deny').click();
    await second.session.ended(second.run);
    expect([await first.session.outcomes(), await second.session.outcomes()]).toEqual([['ok'], ['denied']]);
  });

  browserTest('an edit that fails the schema is shown as refused, and can be mended', async () => {
    const { session, run } = await asking('a.txt');
    const page = await open('/approvals');
    await button(page, 'Edit').click();
    await page.getByLabel('Arguments').fill('');
    await button(page, 'Allow').click();
    await sees(page.getByRole('alert'), 'That is not JSON');
    await page.getByLabel('Arguments').fill('{"path": 7}');
    await button(page, 'Allow').click();
    await sees(page.getByRole('alert'), 'Your edit was refused, and nothing has run');
    expect([refusals(), await page.getByLabel('Arguments').inputValue()]).toEqual([['400'], '{"path": 7}']);
    await page.getByLabel('Arguments').fill('{"path": "a.txt", "content": "mended"}');
    await button(page, 'Allow').click();
    await session.ended(run);
    expect(await session.file('a.txt')).toBe('mended');
  });
});

describe('a request in a conversation', () => {
  browserTest('two clicks 300 ms apart allow one request', async () => {
    w.model.script = turns(put('first.txt'), put('second.txt'));
    const session = await w.api.session(ASKS);
    const run = await session.start('go');
    const page = await open(`/sessions/${session.id}`);
    await allowTwice(page, 'second.txt');
    await button(page, 'Deny').click();
    await session.ended(run);
    expect(await session.outcomes()).toEqual(['ok', 'denied']);
  });

  browserTest('keeps its edit through scrolling, other pages and a reload', async () => {
    const session = await w.api.session(ASKS);
    w.model.script = () => ({ say: 'A line.\n\n'.repeat(30) });
    for (let count = 0; count < 8; count++) await session.run(`Question ${count}`);
    w.model.script = turns(put('a.txt'));
    const run = await session.start('go');
    const page = await open(`/sessions/${session.id}`);
    const [edit, field] = ['{"path": "a.txt", "content": "edited"}', page.getByLabel('Arguments')];
    await button(page, 'Edit').click();
    await field.fill(edit);
    await page.getByRole('region', { name: 'Conversation' }).press('Home');
    await field.waitFor({ state: 'detached' });
    await button(page, 'Latest').click();
    expect(await field.inputValue()).toBe(edit);
    await link(page, 'Timeline').click();
    await field.waitFor({ state: 'detached' });
    await link(page, 'Conversation').click();
    expect(await field.inputValue()).toBe(edit);
    await link(page, 'Approvals 1').click();
    await page.reload();
    await button(page, 'Allow').click();
    await session.ended(run);
    expect(await session.file('a.txt')).toBe('edited');
    await expect.poll(() => page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain('edited');
  });

  browserTest('is not scrolled away by a second one', async () => {
    await w.api.post('/v1/agents', { name: 'writer', ...ASKS });
    const gate = latch();
    const task = (prompt: string): Call => ['task', { agent: 'writer', prompt }];
    w.model.script = async ({ input, turn }) => {
      if (turn) return { say: 'finished' };
      if (input === 'go') return { say: 'A line.\n\n'.repeat(60), calls: [task('one'), task('two')] };
      if (input === 'two') await gate.opened;
      return { calls: [put(`${input}.txt`)] };
    };
    const session = await w.api.session({ subagents: ['writer'] });
    await session.pending(await session.start('go'));
    const page = await open(`/sessions/${session.id}`);
    const allow = button(cardOf(page, 'one.txt'), 'Allow');
    await isEnabled(allow).toBe(true);
    const place = await allow.boundingBox();
    gate.open();
    await isEnabled(button(cardOf(page, 'two.txt'), 'Allow')).toBe(true);
    expect(await allow.boundingBox()).toEqual(place);
  });

  browserTest('that follows one which someone else answered must be noticed first', async () => {
    w.model.script = turns(put('first.txt'), put('second.txt'));
    const session = await w.api.session(ASKS);
    const run = await session.start('go');
    const page = await open(`/sessions/${session.id}`);
    await shows(button(page, 'Allow'));
    await session.answer((await session.pending(run))[0], { decision: 'deny' });
    await sees(page.getByRole('alert'), 'What waits now is another one');
    // Past the pause that every new request has.
    await page.evaluate(() => new Promise((resolve) => setTimeout(resolve, 1200)));
    expect(await button(page, 'Allow').isEnabled()).toBe(false);
    await button(page, 'Review').click();
    await button(page, 'Allow').click();
    await session.ended(run);
    expect(await session.outcomes()).toEqual(['denied', 'ok']);
  });
});

describe('the agent editor', () => {
  browserTest('a stale save keeps the text and shows what it would undo, also after a reload', async () => {
    const { id } = await w.api.post('/v1/agents', { name: 'shop' });
    const page = await open(`/agents/${id}`);
    const mine = JSON.stringify({ name: 'shop', description: 'Mine' }, null, 2);
    await button(page, 'Edit').click();
    await page.getByLabel('Definition').fill(mine);
    await w.api.patch(`/v1/agents/${id}`, { permissions: { rules: [{ tool: 'bash', decision: 'deny' }] } });
    await page.reload();
    await button(page, 'Edit').click();
    for (const version of [2, 3]) {
      await button(page, 'Save').click();
      await sees(page.getByRole('alert'), `Not saved: version ${version} was saved while you were editing`);
      await sees(page.locator('dialog .diff .removed'), 'decision: deny');
      expect([refusals(), await page.getByLabel('Definition').inputValue()]).toEqual([['412'], mine]);
      await page.getByLabel(`Replace version ${version} with my text`).check();
      if (version === 2) await w.api.patch(`/v1/agents/${id}`, { description: 'Theirs' });
    }
    await button(page, 'Save').click();
    await shows(page.getByRole('button', { name: 'Version 4' }));
    expect(await w.api.get(`/v1/agents/${id}`)).toMatchObject({ version: 4, description: 'Mine' });
  });

  browserTest("shows a save's warnings, and saves an old version as the newest", async () => {
    const page = await open('/agents');
    const withRule = (tool: string) =>
      JSON.stringify({ name: 'a', permissions: { rules: [{ tool, decision: 'deny' }] } });
    const save = async (tool?: string) => {
      if (tool) await page.getByLabel('Definition').fill(withRule(tool));
      await button(page, 'Save').click();
    };
    await button(page, 'New agent').click();
    await save('Bash');
    await sees(page.getByRole('alert'), /permissions\.rules\.0.*Bash/);
    await button(page, 'Edit').click();
    await save('bash');
    await shows(page.getByRole('button', { name: 'Version 2' }));
    expect(await page.getByRole('alert').count()).toBe(0);
    await page.getByRole('button', { name: 'Version 1' }).click();
    await button(page, 'Edit').click();
    await save();
    await shows(page.getByRole('button', { name: 'Version 3' }));
    await sees(page.getByRole('alert'), 'Saved, with 1 warning');
  });

  browserTest('a draft outlives closing the editor, but not signing out', async () => {
    const page = await open('/agents');
    await button(page, 'New agent').click();
    await page.getByLabel('Definition').fill('half done');
    await page.keyboard.press('Escape');
    await button(page, 'New agent').click();
    expect(await page.getByLabel('Definition').inputValue()).toBe('half done');
    await page.keyboard.press('Escape');
    await button(page, 'Sign out').click();
    expect(await page.evaluate(() => JSON.stringify(sessionStorage))).not.toContain('half done');
  });
});

describe('how a run ended', () => {
  browserTest('a fork is not called a cancel, also where an older release logged it as one', async () => {
    const { session } = await asking('a.txt');
    await session.start('unread', { when_busy: 'steer' });
    await session.start('queued', { when_busy: 'queue' });
    const [fork, old] = [await session.fork(), await session.fork()];
    await w.sql(
      `update events set data = replace(replace(data, '"incomplete"', '"cancelled"'), '"forked"', '"cancelled"')
       where session_id = $1 and type = 'agent_end'`,
      old.id,
    );
    for (const { id } of [fork, old]) {
      const page = await open(`/sessions/${id}`);
      await page.reload();
      await textsOf(page.locator('.notice')).toEqual([expect.stringContaining('Forked here')]);
      await textsOf(page.locator('.bubble, .call .status')).toEqual(['a.txt', 'interrupted']);
      await link(page, 'Timeline').click();
      await textsOf(page.locator('.run-line .status')).toEqual(['forked', 'forked']);
    }
  });

  browserTest('a lapsed claim, a carried input and a blocked one are each explained', async () => {
    const source = `export default { on_input: ({ text }) => (text === 'bad' ? { action: 'block' } : undefined) }`;
    const session = await w.api.session({ client_tools: [{ name: 'pay' }], plugins: [{ name: 'p', source }] });
    w.model.script = inOrder({ calls: [['pay', {}]] }, { calls: [['pay', {}]] });
    await session.run('bad');
    const run = await session.start('go');
    await w.api.post(`${session.path}/actions/${(await session.pending(run))[0].call_id}/claim`, { ttl_s: 1 });
    await session.sees('action_required', (await session.sees('action_resolved')).seq);
    await session.start('steer', { when_busy: 'steer' });
    await session.cancel(run);
    const page = await open(`/sessions/${session.id}`);
    await sees(page, 'The client that was running a tool went silent');
    await textsOf(page.locator('.input :is(.bubble, small)')).toEqual([
      'bad',
      'Never reached the model',
      'go',
      'steer',
      'The model gets this with the next run',
    ]);
    await session.run('next');
    await textsOf(page.locator('.input :is(.bubble, small)')).toEqual([
      'bad',
      'Never reached the model',
      'go',
      'steer',
      'next',
    ]);
  });
});
