import type { ServerResponse } from 'node:http';
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { afterAll, afterEach, expect } from 'vitest';
import { launchBrowser } from '../support/browser.js';
import type { Answer } from '../support/model.js';
import { FORMATS, frames } from '../support/wire-formats.js';
import type { World } from '../support/world.js';

/** A picture of one pixel. */
export const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

/** Opens the console, signed in as the test's tenant. An error in the browser's log fails the test, unless it takes it out. */
export function useConsole(w: World) {
  let browser: Promise<Browser> | undefined;
  const errors: string[] = [];
  afterEach(async () => {
    const seen = errors.splice(0);
    for (const context of (await browser)?.contexts() ?? []) await context.close();
    expect(seen).toEqual([]);
  });
  afterAll(async () => (await browser)?.close());

  async function open(route: string, { key = w.api.key, ...options }: BrowserContextOptions & { key?: string } = {}) {
    browser ??= launchBrowser();
    const origins = [{ origin: w.service.url, localStorage: [{ name: 'reprise.key', value: key }] }];
    const page = await (await browser).newPage({ ...options, storageState: { cookies: [], origins } });
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => errors.push(String(error)));
    page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
    await page.goto(`${w.service.url}/console#${route}`);
    return page;
  }
  return { open, errors };
}

export const button = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });
export const link = (within: Page | Locator, name: string) => within.getByRole('link', { name, exact: true });
export const sees = (within: Page | Locator, text: string | RegExp) => within.getByText(text).first().waitFor();
export const textsOf = (locator: Locator) => expect.poll(() => locator.allTextContents());
export const widthOf = (image: Locator) =>
  expect.poll(() => image.evaluate((img: HTMLImageElement) => img.naturalWidth));

export async function write(page: Page, text: string, key = 'Enter') {
  await page.getByLabel('Message').fill(text);
  await page.keyboard.press(key);
  await expect.poll(() => page.getByLabel('Message').inputValue()).toBe('');
}

/** An answer with reasoning before its text. */
export const thinks = (thought: string, text: string, tokens = { input: 100, output: 5 }): Answer => ({
  raw(response: ServerResponse) {
    const format = FORMATS['/v1/chat/completions'];
    const reasoning = { choices: [{ delta: { reasoning_content: thought } }] };
    const rest = format ? [...format.text(text, true), ...format.end({ calls: [], length: false, ...tokens })] : [];
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(frames([reasoning, ...rest]));
  },
});
