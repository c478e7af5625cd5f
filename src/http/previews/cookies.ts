// A script may set a cookie for the domain that all previews are under, and `Cookie` does not say who set what. So the browser
// keeps an app's cookies under names that no other preview can set, and only those reach the app.
//
// A browser refuses ordinary cookies in a frame on another site, so nobody could sign in to an app that is shown in one.
// There they are made partitioned: they belong to the preview within that one site. In a tab of its own they stay as they are.

import type { IncomingMessage } from 'node:http';
import { sha256 } from '../../lib/crypto.js';
import { cookieNames } from './cookie-names.js';

const PARTITIONED = 'Secure; SameSite=None; Partitioned';
/** Only a frame's first request says that it is on another site. This cookie says so for the later ones. */
const MARK = '__Host-reprise-frame=1';

/**
 * What the kept names begin with. `__Host-` needs HTTPS, so without it there is a prefix that follows from the secret URL.
 * Right under localhost, browsers share no cookie anyway.
 */
export function cookiePrefixOf(origin: string): string | undefined {
  if (/^https?:\/\/\w+\.localhost(:|$)/.test(origin)) return undefined;
  return origin.startsWith('https:') ? '__Host-' : `${sha256(`cookies ${origin}`).slice(0, 20)}-`;
}

/** A request's `Cookie`, or '' if none of them is the service's. */
export function cookiesForService(request: IncomingMessage, origin: string): string {
  const [all, prefix] = [request.headers.cookie ?? '', cookiePrefixOf(origin)];
  if (prefix) return cookieNames(prefix).ownHeader(all, pathOf(request));
  return all
    .split('; ')
    .filter((each) => each !== MARK)
    .join('; ');
}

/** The `Set-Cookie` lines of the answer to that request. */
export function cookiesForVisitor(cookies: string[], request: IncomingMessage, origin: string): string[] {
  const [{ headers }, prefix] = [request, cookiePrefixOf(origin)];
  const own = cookies.map((cookie) =>
    prefix ? cookieNames(prefix).keptLine(cookie, pathOf(request)) : without(cookie, 'domain'),
  );
  const isMarked = headers.cookie?.split('; ').includes(MARK);
  if (!isMarked && !(headers['sec-fetch-dest'] === 'iframe' && headers['sec-fetch-site'] === 'cross-site')) return own;
  return [...own, ...(isMarked ? [] : [`${MARK}; Path=/; HttpOnly`])].map(
    (cookie) => `${without(cookie, 'secure|samesite|partitioned')}; ${PARTITIONED}`,
  );
}

function without(cookie: string, attributes: string): string {
  return cookie.replace(new RegExp(String.raw`;\s*(${attributes})\s*(=[^;]*)?(?=;|$)`, 'gi'), '');
}

function pathOf({ url = '/' }: IncomingMessage): string {
  return url.replace(/\?.*/s, '');
}
