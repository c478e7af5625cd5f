import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { codeOf, SetupError } from './errors.js';

const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;

type Git = (args: string[], input?: string | Buffer) => Promise<{ code: number; out: Buffer; said: string }>;

/** With the folder's own repository, or an empty one where it has none or is itself ignored. */
export async function withGit<T>(root: string, work: (git: Git) => Promise<T>): Promise<T> {
  const own = gitIn(root);
  const { code, out, said } = await own(['rev-parse', '--show-prefix']);
  if (code !== 0 && !said.includes('not a git repository')) throw new SetupError(said);
  const isTop = out.toString().trim() === '';
  if (code === 0 && (isTop || (await own(['check-ignore', '-q', '.'])).code === 1)) return work(own);
  const scratch = await mkdtemp(join(tmpdir(), 'reprise-git-'));
  try {
    await gitIn(scratch)(['init', '-q', '--bare']);
    return await work(gitIn(root, { GIT_DIR: scratch, GIT_WORK_TREE: root }));
  } finally {
    await rm(scratch, { recursive: true });
  }
}

export function gitIn(cwd: string, given: Record<string, string> = {}): Git {
  // A git hook that calls us has these set for its own repository.
  const { GIT_DIR: _dir, GIT_WORK_TREE: _tree, GIT_INDEX_FILE: _index, ...inherited } = process.env;
  const env = { ...inherited, LC_ALL: 'C', ...given };
  return (args, input) =>
    new Promise((resolve, reject) => {
      const options = { cwd, env, encoding: 'buffer', maxBuffer: MAX_OUTPUT_BYTES, timeout: 300_000 } as const;
      const child = execFile('git', args, options, (error, out, said) => {
        if (codeOf(error) === 'ENOENT') reject(new SetupError('Working on a folder needs git. Install it.'));
        else resolve({ code: error ? Number(error.code) || 128 : 0, out, said: said.toString().trim() });
      });
      child.stdin?.on('error', () => {}).end(input);
    });
}
