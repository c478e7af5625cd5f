// Runs first in a preview's pages. It gives their scripts the app's cookies under the app's own names, and no others.
// A page that gets around it gains nothing: what it then sets, other previews pass over.

import { cookieNames } from './cookie-names.js';

/** It leaves the page, so that a framework finds the elements that it sent. */
export function cookieScriptOf(prefix: string): string {
  return `(() => {
  document.currentScript?.remove();
  const done = Symbol.for('reprise.cookies');
  if (window[done]) return;
  window[done] = true;
  const names = (${cookieNames})('${prefix}');
  const own = (cookies) => names.own(cookies, location.pathname).map((cookie) => ({ ...cookie, path: decodeURIComponent(cookie.path) }));
  const replace = (object, name, make) => Object.defineProperty(object, name, make(Object.getOwnPropertyDescriptor(object, name)));

  replace(Document.prototype, 'cookie', ({ get, set }) => ({
    get() { return names.ownHeader(get.call(this), location.pathname); },
    set(line) { set.call(this, names.keptLine(String(line), location.pathname)); },
  }));

  if (!window.CookieStore) return;
  const store = CookieStore.prototype;
  const optionsOf = (first, value) => (typeof first === 'string' ? { name: first, value } : first ?? {});
  for (const method of ['set', 'delete'])
    replace(store, method, (native) => ({
      async value(...given) {
        const { name, path, domain, ...rest } = optionsOf(...given);
        return native.value.call(this, { ...rest, name: names.keptName(name, path || '/'), path: '/' });
      },
    }));
  replace(store, 'getAll', (native) => ({
    async value(wanted) {
      const { name } = optionsOf(wanted);
      return own(await native.value.call(this)).filter((cookie) => name === undefined || cookie.name === name);
    },
  }));
  store.get = async function (wanted) { return (await this.getAll(wanted))[0] ?? null; };
  for (const list of ['changed', 'deleted'])
    replace(CookieChangeEvent.prototype, list, ({ get }) => ({ get() { return own(get.call(this)); } }));
})()`;
}
