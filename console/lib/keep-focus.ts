/**
 * When the control that has the focus is removed or disabled, a browser drops the focus to the body. This gives it to
 * the nearest part of the page that held the control. Never to another control, which a second Enter would then press.
 */
export function keepFocusNearby(): void {
  /** The focused element, and then each that it is in. */
  let trail: HTMLElement[] = [];
  addEventListener('focusin', (event) => {
    trail = event.composedPath().filter((each) => each instanceof HTMLElement);
  });
  new MutationObserver(() => {
    const [[last, ...around], now] = [trail, document.activeElement];
    if (!last || (now !== document.body && now !== last)) return;
    if (last.isConnected && !last.matches(':disabled')) return;
    trail = [];
    const main = document.querySelector('main');
    for (const part of [...around.filter((each) => !each.contains(main)), main]) if (part && takesFocus(part)) return;
  }).observe(document.body, { subtree: true, childList: true, attributeFilter: ['disabled'] });
}

function takesFocus(part: HTMLElement): boolean {
  if (!part.isConnected || part.closest(':disabled')) return false;
  const isLent = !part.hasAttribute('tabindex');
  if (isLent) part.tabIndex = -1;
  part.focus({ preventScroll: true });
  const hasFocus = document.activeElement === part;
  if (isLent && hasFocus) part.addEventListener('blur', () => part.removeAttribute('tabindex'), { once: true });
  else if (isLent) part.removeAttribute('tabindex');
  return hasFocus;
}
