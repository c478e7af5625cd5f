import { z } from 'zod';
import { defineTool, ok, type Tool } from '../../core/ports/capability.js';
import { failureOf, Path, writeFile } from './shell.js';

export const write: Tool = defineTool({
  name: 'write',
  description: 'Writes a whole file, and makes its folders. To change part of a file, use edit.',
  effect: 'workspace',
  parameters: z.strictObject({ path: Path, content: z.string() }),
  async run({ path, content }, scope) {
    const bytes = Buffer.from(content);
    const ran = await writeFile(scope, path, bytes);
    return ran.status === 0 ? ok(`Wrote ${bytes.length} bytes to ${path}.`) : failureOf(ran);
  },
});
