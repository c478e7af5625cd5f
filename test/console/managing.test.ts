import type { Locator, Page } from 'playwright-core';
import { describe, expect } from 'vitest';
import { ROLE_SCOPES, SCOPES } from '../../src/protocol/tenants.js';
import { browserTest } from '../support/browser.js';
import { turns } from '../support/model.js';
import { LOOPBACK, useWorld } from '../support/world.js';
import { button, closes, field, link, save, sees, shows, textsOf, useConsole } from './tab.js';

const w = useWorld({ env: LOOPBACK });
const { open, refusals } = useConsole(w);
const [LAPTOP, PHONE] = [
  { width: 1280, height: 800 },
  { width: 360, height: 700 },
];

async function openAt(size: typeof LAPTOP, route: string, key?: string) {
  const page = await open(route, { key });
  await page.setViewportSize(size);
  return page;
}
const go = (page: Page, route: string) => page.evaluate((route) => location.assign(`#${route}`), route);
const alertOf = (page: Page) => page.getByRole('dialog').getByRole('alert');

/** All of it is on the screen, with nothing over it and none of its text cut off. */
const isInSight = (locator: Locator) =>
  expect
    .poll(() =>
      locator.first().evaluate((element) => {
        const { left, top, right, bottom } = element.getBoundingClientRect();
        const isAt = (x: number, y: number) => element.contains(document.elementFromPoint(x, y));
        return isAt(left + 8, top + 4) && isAt(right - 8, bottom - 4) && element.scrollWidth <= element.clientWidth;
      }),
    )
    .toBe(true);

describe('filters', () => {
  browserTest('take a part of a name in any case, and an empty result names them', async () => {
    const key = await w.keyWith(SCOPES, { name: 'Night Shift' });
    await key.post('/v1/agents', { name: 'Refunds', permissions: { mode: 'ask_all' } });
    w.model.script = turns(['write', { path: 'a', content: 'b' }]);
    const session = await key.session('Refunds', { user: 'Émile@example.com' });
    const run = await session.run('go');
    await key.ok('PUT', `/v1/secrets/HIS?user=${encodeURIComponent('Émile@example.com')}`, { value: 'his-value' });
    await key.post('/v1/memories', { user: 'Émile@example.com', text: 'Likes tea' });
    const page = await openAt(LAPTOP, '/approvals', key.key);
    async function finds(route: string, filters: Record<string, string>, found: string) {
      await go(page, route);
      for (const [label, part] of Object.entries(filters)) {
        const filter = page.getByRole('searchbox', { name: label, exact: true });
        await filter.fill('100%_');
        await sees(page.getByRole('status'), `${label} “100%_”`);
        await filter.fill(part);
        await shows(page.locator('tbody, article').filter({ hasText: found }));
      }
    }
    await finds('/approvals', { User: 'éMIL', Agent: ' FUND ' }, 'write');
    await key.post(`${session.path}/actions/${run.pending[0].call_id}`, { decision: 'allow', by: 'Grace' });
    await session.ended(run);
    await finds('/runs', { User: 'éMIL', Tool: 'RIT' }, 'go');
    await finds('/settings/secrets', { 'End user': 'éMIL' }, 'HIS');
    await finds('/settings/memories', { 'End user': 'éMIL' }, 'Likes tea');
    await finds('/audit', { Change: 'ALLOW', By: 'grac' }, 'through the key “Night Shift”');
    await page.getByLabel('Of', { exact: true }).fill('bash');
    await sees(page, 'Filtered by By “grac”, Change “ALLOW”, and Of “bash”.');
    await button(page, 'Clear the filters').press('Enter');
    await shows(page.locator('tr', { hasText: 'key.created' }).filter({ hasText: 'Night Shift' }));
  });
});

describe('nothing is destroyed unasked', () => {
  browserTest('a new member or secret replaces no old one, and the only owner stays', async () => {
    const owner = await w.keyWith(SCOPES);
    await owner.post('/v1/members', { email: 'ada@example.com', role: 'owner' });
    const secret = await owner.json('PUT', '/v1/secrets/SHOP', { value: 'the-old-value' });
    const page = await openAt(PHONE, '/settings/members', owner.key);
    await sees(page, 'No member can sign in yet');
    await button(page, 'New member').click();
    await field(page, 'Email address').fill('Ada@Example.com');
    await page.keyboard.press('Enter');
    await sees(alertOf(page), 'ada@example.com is a member already, with the role owner. Nothing was changed.');
    await button(page, 'Cancel').click();
    await button(page, 'Edit ada@example.com').click();
    await field(page, 'Role').selectOption('viewer');
    await button(page, 'Save').press('Enter');
    await sees(alertOf(page), 'is the only owner');
    await textsOf(page.locator(':focus')).toEqual(['Save']);
    await button(page, 'Cancel').click();
    await link(page, 'Secrets').click();
    await button(page, 'New secret').click();
    await field(page, 'Name').fill('SHOP');
    await field(page, 'Value').fill('the-new-value');
    await button(page, 'Save').click();
    await sees(alertOf(page), 'A secret named "SHOP" exists already');
    expect([await owner.all('/v1/members'), await owner.all('/v1/secrets'), refusals()]).toMatchObject([
      [{ role: 'owner' }],
      [secret],
      ['409', '409', '409'],
    ]);
  });

  browserTest("a build's log follows its end, and a deletion names the agents, whose forms can be mended", async () => {
    const setup = 'seq 300; for n in $(seq 2000); do printf "\\033[31mtick\\033[0m $n\\n"; sleep 0.1; done';
    await w.api.post('/v1/environments', { name: 'tools', setup });
    await w.api.post('/v1/knowledge', { name: 'manuals' });
    await w.api.post('/v1/agents', { name: 'bystander', description: 'It has no manuals or tools' });
    await w.api.post('/v1/agents', { name: 'shop', knowledge: ['manuals'], sandbox: { environment: 'tools' } });
    const page = await openAt(LAPTOP, '/settings/environments');
    await button(page, 'Log of tools').click();
    const log = page.getByRole('log');
    const place = () => log.evaluate((box) => ({ top: box.scrollTop, rest: box.scrollHeight - box.clientHeight }));
    async function grown() {
      const { rest } = await place();
      await expect.poll(async () => (await place()).rest).toBeGreaterThan(rest);
      return place();
    }
    await sees(log, 'tick 1');
    const { top, rest } = await grown();
    expect(rest - top).toBeLessThan(2);
    await log.evaluate((box) => box.scrollTo(0, 100));
    expect((await grown()).top).toBe(100);
    await page.keyboard.press('Escape');
    await button(page, 'Log of tools').click();
    await expect.poll(async () => (await place()).top).toBeGreaterThanOrEqual(top);
    await page.keyboard.press('Escape');

    for (const [tab, name] of [
      ['Environments', 'tools'],
      ['Knowledge', 'manuals'],
    ] as const) {
      await link(page, tab).click();
      await button(page, `Delete ${name}`).click();
      await textsOf(page.getByRole('dialog').getByRole('listitem')).toEqual(['shop, version 1']);
      await button(page, 'Delete').click();
      await closes(page);
    }
    await go(page, '/agents/shop');
    await button(page, 'Edit').click();
    await page.getByLabel('manuals (not found)').click();
    await button(page, 'Save').click();
    await textsOf(alertOf(page)).toEqual(['Environment: there is no environment "tools".']);
    await textsOf(page.locator('select:focus option:checked')).toEqual(['tools (not found)']);
    await page.keyboard.press('Home');
    await button(page, 'Save').click();
    await closes(page);
    expect([(await w.api.get('/v1/agents/shop')).version, refusals()]).toEqual([2, ['400']]);
  });
});

describe('ordinary work', () => {
  browserTest("an end user's page has what is theirs, and erases it", async () => {
    const user = 'auth0|a/b %41#?é';
    w.model.script = () => ({ say: 'ok', tokens: [100_000, 20_000] });
    for (const each of [user, `${user}2`]) {
      await (await w.api.session(undefined, { user: each })).run(`Parcel of ${each}`);
      await w.api.post('/v1/memories', { user: each, text: `Tea for ${each}` });
    }
    const page = await openAt(PHONE, '/');
    await button(page, 'More').press('Enter');
    await link(page, 'Users').press('Enter');
    await link(page.getByRole('main').filter({ hasText: 'The end users' }), user).click();
    await page.reload();
    // The memory's embedding has no price.
    await textsOf(page.locator('.figures dd')).toEqual(['1', '$0.50 + unpriced', '$0.50 + unpriced', '120K']);
    await textsOf(page.locator('tbody a')).toEqual([`Parcel of ${user}`]);
    await link(page, 'Memories').click();
    await textsOf(page.locator('tbody .plain')).toEqual([`Tea for ${user}`]);
    await link(page, 'Connections').click();
    await sees(page, 'There is no connection yet');
    await go(page, `/users/${encodeURIComponent(user.toUpperCase())}`);
    await button(page, `Erase ${user.toUpperCase()}`).press('Enter');
    await sees(page.getByRole('dialog'), 'No session has this name');
    await link(page.getByRole('dialog'), user).press('Enter');
    await closes(page);
    await button(page, `Erase ${user}`).press('Enter');
    await sees(page.getByRole('dialog'), 'their 1 session');
    await button(page, 'Erase').press('Enter');
    await textsOf(page.locator('tbody a')).toEqual([`${user}2`]);
    await sees(page, `“${user}” has been erased`);
    expect(await w.api.all('/v1/memories')).toMatchObject([{ user: `${user}2` }]);
  });

  browserTest('a user stored as ".." is erased, and an unknown one is not said to be', async () => {
    const { id } = await w.api.session();
    await w.sql(`update sessions set "user" = '".."' where id = $1`, id);
    const page = await openAt(LAPTOP, '/users/nobody');
    await button(page, 'Erase nobody').click();
    await sees(page.getByRole('dialog'), 'No session has this name');
    await button(page, 'Erase').click();
    await textsOf(page.getByRole('main').getByRole('status')).toEqual([expect.stringContaining('so none was erased')]);
    await link(page, '..').click();
    await button(page, 'Erase ..').click();
    await button(page, 'Erase').click();
    await sees(page, '“..” has been erased');
    expect(await w.api.all('/v1/sessions')).toEqual([]);
  });

  browserTest('the focus stays nearby when a dialog closes, and when its row is deleted', async () => {
    for (const name of ['ONE', 'TWO']) await w.api.json('PUT', `/v1/secrets/${name}`, { value: 'long enough' });
    const page = await openAt(LAPTOP, '/settings/secrets');
    await button(page, 'Delete ONE').press('Enter');
    await button(page, 'Cancel').press('Enter');
    await shows(button(page, 'Delete ONE').and(page.locator(':focus')));
    await page.keyboard.press('Enter');
    await button(page, 'Delete').press('Enter');
    await textsOf(page.locator('tbody:focus tr')).toEqual([expect.stringContaining('TWO')]);
  });

  browserTest(
    "a webhook, a schedule's agent and a base's description are edited, and a failure is read whole",
    async () => {
      for (const name of ['gone', 'shop']) await w.api.post('/v1/agents', { name });
      await w.api.post('/v1/webhooks', { url: `${w.model.url}/old`, name: 'orders', events: ['session_rewound'] });
      await w.api.post('/v1/knowledge', { name: 'manuals' });
      const { id } = await w.api.post('/v1/schedules', { cron: '0 0 1 1 *', agent: 'gone', input: 'x' });
      await w.api.ok('DELETE', '/v1/agents/gone');
      const error = `The run could not start. ${'It has a long reason. '.repeat(12)}`;
      const last = { at: new Date(), outcome: 'failed', session_id: null, run_id: null, error };
      await w.sql('update schedules set last = $1 where id = $2', JSON.stringify(last), id);

      const page = await openAt(LAPTOP, '/settings/webhooks');
      await button(page, 'Edit orders').click();
      await field(page, 'URL').fill(`${w.model.url}/new`);
      await field(page, 'shop').press('Space');
      await page.keyboard.press('Enter');
      await closes(page);
      expect(await w.api.all('/v1/webhooks')).toMatchObject([
        { url: `${w.model.url}/new`, agents: ['shop'], events: ['session_rewound'] },
      ]);
      await link(page, 'Schedules').click();
      await isInSight(page.getByText(error));
      await save(page, 'Edit the schedule 0 0 1 1 *', { Agent: 'shop' });
      expect(await w.api.get(`/v1/schedules/${id}`)).toMatchObject({ agent: 'shop', input: 'x' });
      await link(page, 'Knowledge').click();
      await save(page, 'Edit manuals', { Description: 'Kettles' });
      await sees(page, 'Kettles');

      await link(page, 'manuals').click();
      const add = (name: string, buffer: Buffer) =>
        page.getByLabel('Add documents').setInputFiles({ name, mimeType: 'text/plain', buffer });
      await add('caffe.txt', Buffer.from('Kaffee für Müller', 'latin1'));
      await page.setViewportSize(PHONE);
      await isInSight(page.getByText(/is not .* text.*windows-1252/));
      await button(page, 'Encoding of caffe.txt').click();
      await field(page, 'Encoding of text files').selectOption('windows-1252');
      await button(page, 'Read again').click();
      await closes(page);
      await page.getByLabel('Encoding of text files').selectOption('windows-1251');
      await add('tea.txt', Buffer.from([0xd7, 0xe0, 0xe9]));
      await textsOf(page.locator('tbody .status')).toEqual(['ready', 'ready']);
      await page.getByLabel('Search').fill('Müller Чай');
      await sees(page, 'Kaffee für Müller');
      await sees(page.locator('article'), 'Чай');
    },
  );
});

describe('forms', () => {
  browserTest("a refusal is in sight, in the form's own words", async () => {
    const page = await openAt(LAPTOP, '/settings/retention');
    await button(page, 'Change').press('Enter');
    await field(page, 'Days').fill('0');
    await button(page, 'Save').press('Enter');
    await textsOf(alertOf(page)).toEqual(['Days: must be at least 1.']);
    await shows(page.locator('input[aria-invalid=true]:focus'));
    await button(page, 'Cancel').click();
    await link(page, 'Agents').click();
    await button(page, 'New agent').click();
    await page.getByLabel('Definition').fill('{"name": "shop", "limits": {"max_turns": 1.5}}');
    await field(page, 'Name').press('Enter');
    await textsOf(alertOf(page)).toEqual(['limits.max_turns: must be a whole number.']);
    for (const size of [LAPTOP, PHONE]) {
      await page.setViewportSize(size);
      await isInSight(alertOf(page));
      await shows(field(page, 'Name'));
    }
    await page.getByLabel('Definition').fill('{"name": "shop", "model": "no/such"}');
    await button(page, 'Save').click();
    await sees(alertOf(page), 'no/such');
    await isInSight(page.locator('[name=model]:focus'));
    await button(page, 'Cancel').click();
    await w.api.post('/v1/agents', { name: 'shop' });
    await go(page, '/settings/schedules');
    await button(page, 'New schedule').click();
    await field(page, 'Agent').selectOption('shop');
    await field(page, 'Input').fill('Sum up');
    for (const [when, why] of [
      ['2020-01-31 09:00', 'has passed already'],
      ['0 25 * * *', 'it has 25 where only 0 to 23 can stand'],
      ['0 9 31 2 *', 'that month has no such day'],
    ] as const) {
      await field(page, 'When').fill(when);
      await button(page, 'Save').click();
      await textsOf(alertOf(page)).toEqual([`When: ${why}.`]);
    }
    await button(page, 'Cancel').click();
    await go(page, '/');
    await button(page, 'New session').first().click();
    await field(page, 'Repository').fill('git@127.0.0.1:shop.git');
    await button(page, 'Start').click();
    await sees(alertOf(page), /^Repository: .*https:\/\/127.0.0.1\/shop/);
    expect(refusals()).toEqual(Array(7).fill('400'));
  });

  browserTest('a cancelled edit is gone, and one that was left stays with its version and says so', async () => {
    await w.api.post('/v1/agents', { name: 'shop', description: 'first' });
    await w.api.patch('/v1/agents/shop', { description: 'second' });
    const page = await openAt(LAPTOP, '/agents/shop');
    async function edit(version: number) {
      await page.getByRole('button', { name: `Version ${version}` }).click();
      await button(page, 'Edit').click();
      return field(page, 'Description').inputValue();
    }
    await edit(2);
    await field(page, 'Description').fill('cancelled');
    await button(page, 'Cancel').click();
    expect(await edit(1)).toBe('first');
    await field(page, 'Description').fill('left');
    await page.keyboard.press('Escape');
    expect(await edit(2)).toBe('second');
    await page.keyboard.press('Escape');
    expect(await edit(1)).toBe('left');
    await button(page, 'Discard them').click();
    expect(await field(page, 'Description').inputValue()).toBe('first');
  });
});

describe('the shell', () => {
  browserTest('offers only what may be seen, and says why the rest may not', async () => {
    await w.api.post('/v1/agents', { name: 'shop' });
    for (const [scopes, more, places, tabs] of [
      [ROLE_SCOPES.viewer, {}, ['Evaluations', 'Users', 'Usage', 'Settings'], ['Environments', 'Knowledge']],
      [SCOPES, { agents: ['shop'] }, ['Approvals', 'Users', 'Settings'], ['Schedules', 'Keys']],
    ] as const) {
      const page = await openAt(LAPTOP, '/settings', (await w.keyWith(scopes, more)).key);
      await page.reload();
      const inSettings = page.getByRole('navigation', { name: 'Settings' }).getByRole('link');
      await textsOf(inSettings).toEqual(expect.arrayContaining([...tabs]));
      const inMain = page.getByRole('navigation', { name: 'Main' }).locator('a[href^="#"]');
      expect((await inMain.allInnerTexts()).map((text) => text.trim())).toEqual(expect.arrayContaining([...places]));
      const hrefs = await inSettings
        .or(inMain)
        .evaluateAll((all) => all.map((each) => each.getAttribute('href') ?? ''));
      // A request that is refused fails the test.
      for (const href of hrefs) {
        await go(page, href.slice(1));
        await shows(page.locator(`[href="${href}"][aria-current]`));
        await expect.poll(() => page.getByText('Loading…').count()).toBe(0);
        expect(await page.getByText('You have no access').count(), href).toBe(0);
      }
      await go(page, '/access');
      await sees(page.getByLabel('You may not'), 'Erase end users');
      for (const route of ['/audit', '/settings/webhooks']) {
        await go(page, route);
        await sees(page, 'agents' in more ? 'This key is only for shop' : /This key may not (read the audit|manage)/);
      }
    }
  });

  browserTest('on a phone the navigation is one row, and a list keeps its columns', async () => {
    await w.api.post('/v1/agents', { name: 'shop' });
    await (await w.api.session('shop', { user: 'ada' })).run('go');
    const page = await openAt(PHONE, '/');
    for (const label of ['Status', 'Agent', 'User', 'Cost', 'Active'])
      await shows(page.locator(`td[data-label=${label}]`));
    const tops = await page
      .locator('.navigation > *')
      .evaluateAll((all) => all.map((each) => each.getBoundingClientRect().top));
    expect([tops.length, new Set(tops).size]).toEqual([5, 1]);
    await button(page, 'More filters').press('Enter');
    await page.getByLabel('Last run').selectOption('failed');
    await sees(page, 'Filtered by Last run “failed”.');
    await button(page, 'More').press('Enter');
    await link(page, 'Audit').press('Enter');
    await closes(page);
    await shows(page.locator('td[data-label=Of]', { hasText: 'shop' }));
    await go(page, '/settings/retention');
    await isInSight(link(page, 'Retention'));
    await link(page, 'Schedules').press('Shift+Tab');
    await isInSight(link(page, 'Webhooks'));
    await page.keyboard.press('Enter');
    await shows(button(page, 'New webhook'));
    await textsOf(page.locator(':focus')).toEqual(['Webhooks']);
  });
});
