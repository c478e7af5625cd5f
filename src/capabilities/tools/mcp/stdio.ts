import { PassThrough } from 'node:stream';
import type { JSONRPCMessage, Transport } from '@modelcontextprotocol/client';
import type { Sandbox } from '../../../core/ports/sandbox.js';
import { exactJson } from '../../../lib/exact-json.js';
import { parseObject } from '../../../lib/json.js';
import { shellQuote } from '../../../lib/text.js';
import type { McpServer } from '../../../protocol/connections.js';
import { MIB } from '../../../protocol/limits.js';
import { withExactNumbers } from './leniency.js';

const MAX_LINE_BYTES = 32 * MIB;
const MAX_UNREAD_BYTES = 32 * MIB;
const LIFE_MS = 7 * 86_400_000;

/** MCP's stdio transport, to a server that runs inside the session's sandbox. */
export class SandboxTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** The end of what it printed that was no message, which usually says why it ended. */
  noise = '';
  /** By these two the SDK knows a stdio transport, where silence on its version probe means an older server. */
  readonly pid = null;
  readonly stderr = null;
  private readonly input = new PassThrough();
  private readonly stopped = new AbortController();
  private line: Buffer[] = [];
  private lineBytes = 0;

  constructor(
    private readonly sandbox: Sandbox,
    private readonly server: McpServer,
    private readonly env: Record<string, string>,
  ) {}

  async start(): Promise<void> {
    const { name, command = '', args = [] } = this.server;
    const log = `/tmp/mcp-${name}.log`;
    // Its standard error must not get between its messages, so that comes after it has ended.
    const script = `${[command, ...args].map(shellQuote).join(' ')} 2>${log}; echo; tail -c 500 ${log}; echo`;
    const { signal } = this.stopped;
    void this.sandbox
      .exec({
        script,
        env: this.env,
        stdin: this.input,
        timeoutMs: LIFE_MS,
        signal,
        onOutput: (chunk) => this.take(chunk),
      })
      .catch(() => {})
      .finally(() => {
        this.input.end();
        this.onclose?.();
      });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    if (this.input.writableEnded || this.input.writableLength > MAX_UNREAD_BYTES)
      throw new Error('the server is not reading');
    this.input.write(`${exactJson(message)}\n`);
  }

  async close(): Promise<void> {
    this.stopped.abort();
  }

  private take(chunk: Buffer): void {
    let from = 0;
    for (let end = chunk.indexOf(10); end >= 0; end = chunk.indexOf(10, from)) {
      const line = Buffer.concat([...this.line, chunk.subarray(from, end)]).toString();
      [this.line, this.lineBytes, from] = [[], 0, end + 1];
      const message = line.startsWith('{') ? parseObject(withExactNumbers(line)) : null;
      if (message) this.onmessage?.(message as JSONRPCMessage);
      else this.noise = `${this.noise} ${line}`.trim().slice(-500);
    }
    this.lineBytes += chunk.length - from;
    if (this.lineBytes > MAX_LINE_BYTES) this.stopped.abort();
    else this.line.push(chunk.subarray(from));
  }
}
