import type { PackReader } from '../../core/workspace/packs.js';
import { walk } from '../../core/workspace/walk.js';
import type { Checkpoint } from '../../protocol/files.js';

const BLOCK = 512;
const NAME_BYTES = 100;

/** A checkpoint as a GNU tar archive. It is written here because the tar libraries take only UTF-8 names. */
export async function* writeTar(packs: PackReader, checkpoint: Checkpoint): AsyncGenerator<Buffer> {
  const now = Math.floor(Date.now() / 1000);
  const header = (name: string, type: string, mode: number, size = 0, target = ''): Buffer => {
    const block = Buffer.alloc(BLOCK);
    const octal = (at: number, digits: number, value: number): number =>
      block.write(value.toString(8).padStart(digits, '0'), at);
    block.write(name, 0, NAME_BYTES, 'latin1');
    octal(100, 7, mode);
    octal(108, 7, 0);
    octal(116, 7, 0);
    octal(124, 11, size);
    octal(136, 11, now);
    block.write(`        ${type}`, 148);
    block.write(target, 157, NAME_BYTES, 'latin1');
    block.write('ustar  ', 257);
    octal(
      148,
      7,
      block.reduce((sum, byte) => sum + byte, 0),
    );
    return block;
  };
  const long = (type: 'L' | 'K', name: string): Buffer[] =>
    name.length < NAME_BYTES
      ? []
      : [
          header('././@LongLink', type, 0, name.length + 1),
          Buffer.from(`${name}\0`, 'latin1'),
          padding(name.length + 1),
        ];

  for await (const { path, node } of walk(packs, checkpoint)) {
    if (node.kind === 'folder') yield Buffer.concat([...long('L', `${path}/`), header(`${path}/`, '5', node.mode)]);
    else if (node.kind === 'link')
      yield Buffer.concat([...long('K', node.target), ...long('L', path), header(path, '2', 0o777, 0, node.target)]);
    else {
      yield Buffer.concat([...long('L', path), header(path, '0', node.mode, node.size)]);
      yield* packs.content(node);
      yield padding(node.size);
    }
  }
  yield Buffer.alloc(2 * BLOCK);
}

function padding(size: number): Buffer {
  return Buffer.alloc(-size & (BLOCK - 1));
}
