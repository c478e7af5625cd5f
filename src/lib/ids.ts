import { randomFillSync } from 'node:crypto';

const ALPHABET = '0123456789abcdefghijklmnopqrstuvwxyz';
const entropy = Buffer.alloc(4096);
let used = entropy.length;
let lastTick = 0;

function randomText(length: number): string {
  if (used + length > entropy.length) {
    randomFillSync(entropy);
    used = 0;
  }
  let text = '';
  for (let i = 0; i < length; i++) text += ALPHABET[entropy.readUInt8(used++) % ALPHABET.length];
  return text;
}

/** A prefixed id that sorts by time of creation, so that "newest first" is an index scan on the id. */
export function newId(prefix: string): string {
  lastTick = Math.max(Date.now() * 1000, lastTick + 1);
  return `${prefix}_${lastTick.toString(36).padStart(11, '0')}${randomText(15)}`;
}
