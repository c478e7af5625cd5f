import { z } from 'zod';
import { failed, type Scope, type ToolResult } from '../../../core/ports/capability.js';
import type { Command, Exit } from '../../../core/ports/sandbox.js';
import { clip, shellQuote } from '../../../lib/text.js';
import { text } from '../../../protocol/content.js';
import { MIB } from '../../../protocol/limits.js';

const TIMEOUT_MS = 60_000;
const MAX_BYTES = 16 * MIB;

export const MAX_EDITED_BYTES: number = 8 * MIB;

export const ShellText = z.string().refine((value) => !value.includes('\0'), 'must not hold a NUL');
/** Its bounds are left out of the tools' schemas, where they would cost tokens in every request. */
export const Path = ShellText.refine(({ length }) => length > 0 && length <= 4096, 'must have 1 to 4,096 characters');

/** The path as one shell word, which no program can take for an option. */
export function pathWord(path: string): string {
  return shellQuote(path.startsWith('-') ? `./${path}` : path);
}

/** A line of script that stops unless `$f` is a regular file, so that nothing blocks on a pipe or a device. */
export const REQUIRE_FILE = `
[ -e "$f" ] || { echo "There is no file $f. Your files are in /workspace, where relative paths begin."; exit 1; }
[ -d "$f" ] && { echo "$f is a folder. Use glob to list it."; exit 1; }
[ -f "$f" ] || { echo "$f is not a regular file."; exit 1; }
[ -r "$f" ] || { echo "$f cannot be read: permission denied."; exit 1; }`;

export interface Ran {
  status: Exit['status'];
  output: string;
}

/** The file tools are short scripts, so that they see exactly what a command sees: the sandbox and no more. */
export async function runScript(
  scope: Scope,
  script: string,
  more: Pick<Command, 'stdin' | 'env' | 'usesOwnTools'> = {},
): Promise<Ran> {
  const parts: Buffer[] = [];
  let bytes = 0;
  const onOutput = (chunk: Buffer): void => {
    if (bytes < MAX_BYTES) parts.push(chunk);
    bytes += chunk.length;
  };
  const { status } = await (await scope.sandbox()).exec({
    script,
    usesOwnTools: true,
    ...more,
    timeoutMs: TIMEOUT_MS,
    signal: scope.signal,
    onOutput,
  });
  return { status, output: Buffer.concat(parts).toString() };
}

/** A file's first bytes, by default one more than can be edited. They are empty if the script failed. */
export async function readToEdit(
  scope: Scope,
  path: string,
  most: number = MAX_EDITED_BYTES + 1,
): Promise<Ran & { bytes: Buffer }> {
  const script = `f=${pathWord(path)}${REQUIRE_FILE}\nhead -c ${most} "$f" | base64`;
  const ran = await runScript(scope, script);
  return { ...ran, bytes: Buffer.from(ran.status === 0 ? ran.output : '', 'base64') };
}

/** A line of script that makes the folder in which the path lies. */
export function makeFolderOf(path: string): string {
  const folder = path.slice(0, path.lastIndexOf('/') + 1);
  return folder ? `[ -d ${pathWord(folder)} ] || mkdir -p ${pathWord(folder)} || exit 1` : '';
}

export function writeFile(scope: Scope, path: string, content: Buffer): Promise<Ran> {
  const script = `f=${pathWord(path)}
[ -e "$f" ] && [ ! -f "$f" ] && { echo "$f is not a regular file."; exit 1; }
${makeFolderOf(path)}
base64 -d > "$f"`;
  return runScript(scope, script, { stdin: content.toString('base64') });
}

export function failureOf({ status, output }: Ran): ToolResult {
  if (status === 'cancelled') return { outcome: 'cancelled', content: [text('The call was cancelled.')] };
  if (status === 'timeout') return failed('The call took over a minute and was stopped. Narrow it down.');
  return failed(clip(output.trim(), 2000) || `The call failed (${status}).`);
}
