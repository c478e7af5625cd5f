import { fork } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { sha256 } from '../../../lib/crypto.js';
import { TenantError } from '../../../lib/errors.js';
import { PACKAGE_ROOT } from '../../../lib/host.js';
import { Serial } from '../../../lib/time.js';
import { MIB } from '../../../protocol/limits.js';
import type { Scripts } from '../../../quickjs/scripts.js';
import { officeText } from './office.js';

const PATIENCE_MS = 20_000;
/** 512 MiB. */
const PDF_MEMORY_PAGES = 8192;

/** The text of PDF, Word and Excel files. They are strangers' files, so they are parsed in WebAssembly alone. */
export class Documents {
  /** For paging through one without parsing it again. */
  private readonly texts = new LRUCache<string, string>({
    maxSize: 32 * MIB,
    sizeCalculation: (text) => 2 * text.length + 100,
  });
  /** A tenant's PDFs take turns, in one of these. */
  private readonly lanes = [new Serial(), new Serial(), new Serial(), new Serial()];
  private script?: string;

  constructor(private readonly scripts: Scripts) {}

  /** Undefined if it is no such document. A damaged one is a TenantError. */
  async textOf(tenant: string, bytes: Buffer): Promise<string | undefined> {
    const key = `${tenant}/${sha256(bytes)}`;
    const lane = this.lanes[tenant.charCodeAt(tenant.length - 1) % this.lanes.length] as Serial;
    const text =
      this.texts.get(key) ??
      (await (bytes.toString('latin1', 0, 2) === 'PK' ? this.ofZip(tenant, bytes) : lane.run(() => ofPdf(bytes))));
    this.texts.set(key, text);
    return text;
  }

  private async ofZip(tenant: string, bytes: Buffer): Promise<string | undefined> {
    const unzip = join(createRequire(import.meta.url).resolve('fflate/package.json'), '../esm/browser.js');
    this.script ??= `${readFileSync(unzip, 'utf8')}\nexport default (zip) => (${officeText})(zip, unzipSync);`;
    const text = await this.scripts.call(tenant, this.script, bytes.toString('latin1'), undefined, PATIENCE_MS);
    return typeof text === 'string' ? Buffer.from(text, 'latin1').toString() : undefined;
  }
}

function ofPdf(bytes: Buffer): Promise<string> {
  const child = fork(join(PACKAGE_ROOT, 'dist/capabilities/workspace/documents/pdf-process.js'), {
    env: {},
    execArgv: [`--wasm-max-mem-pages=${PDF_MEMORY_PAGES}`, '--max-old-space-size=256'],
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    timeout: PATIENCE_MS,
    killSignal: 'SIGKILL',
  });
  return new Promise<string>((resolve, reject) => {
    child.on('error', reject).on('exit', () => reject(new TenantError('it took too much time or memory')));
    child.on('message', ({ text, fault }: { text?: string; fault?: string }) =>
      text === undefined ? reject(new TenantError(fault)) : resolve(text),
    );
    child.send(bytes, () => {});
  }).finally(() => child.kill('SIGKILL'));
}
