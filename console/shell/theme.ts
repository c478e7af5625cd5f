import { stored } from '../lib/stored.js';

/** Empty until a person chooses, and so the system's. */
const theme = stored('localStorage', 'theme');

function apply(): void {
  document.documentElement.dataset.theme = theme.get();
}
apply();
theme.subscribe(apply);

export function switchTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (theme.get() || system) === 'dark' ? 'light' : 'dark';
  theme.set(next === system ? '' : next);
}
