// A cookie is kept as PREFIX PATH|NAME, with its path percent-encoded, since the prefix `__Host-` allows no path but `/`.

export interface CookieNames {
  keptName(name: string, path: string): string;
  /** A `Set-Cookie` line of the app's, as it is kept. `from` is the page's path, whose folder is that of a cookie which names none. */
  keptLine(line: string, from: string): string;
  /** The app's cookies for a page at that path, under their own names. Each `path` is percent-encoded, and the longest is first. */
  own<T extends { name: string }>(kept: T[], at: string): (T & { path: string })[];
  /** The same for a `Cookie` header. */
  ownHeader(kept: string, at: string): string;
}

/** Its source also runs in a preview's pages, so it may use nothing from outside itself. */
export function cookieNames(prefix: string): CookieNames {
  const names: CookieNames = {
    keptName: (name, path) => `${prefix}${encodeURIComponent(path)}|${name}`,
    keptLine(line, from) {
      const given = [...line.matchAll(/;\s*path\s*=([^;]*)/gi)].at(-1)?.[1]?.trim();
      const path = given?.startsWith('/') ? given : from.slice(0, from.lastIndexOf('/')) || '/';
      const nameless = /^[^;]*=/.test(line) ? '' : '=';
      const rest = line.trimStart().replace(/;\s*(path|domain)\s*(=[^;]*)?(?=;|$)/gi, '');
      return `${names.keptName(nameless + rest, path)}; Path=/${prefix === '__Host-' ? '; Secure' : ''}`;
    },
    own(kept, at) {
      const here = encodeURIComponent(`${at}/`);
      return kept
        .filter(({ name }) => name.startsWith(prefix))
        .flatMap((cookie) => {
          const [, path, name = ''] = /^([^|=]+)\|(.*)$/s.exec(cookie.name.slice(prefix.length)) ?? [];
          return path && here.startsWith(path.endsWith('%2F') ? path : `${path}%2F`) ? { ...cookie, name, path } : [];
        })
        .sort((a, b) => b.path.length - a.path.length);
    },
    ownHeader(kept, at) {
      const pairs = kept.split('; ').map((pair) => ({ name: pair }));
      return names
        .own(pairs, at)
        .map(({ name }) => name.replace(/^=/, ''))
        .join('; ');
    },
  };
  return names;
}
