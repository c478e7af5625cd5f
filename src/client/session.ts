import type { Answer, Resolution } from '../protocol/actions.js';
import type { Message } from '../protocol/content.js';
import type { Event } from '../protocol/events.js';
import type { DiffQuery, FileInfo, Upload } from '../protocol/files.js';
import type { CreatePreview, NewPreview } from '../protocol/previews.js';
import type { Input, Run, RunOverrides, WhenBusy } from '../protocol/runs.js';
import type { ForkSession, Session, UpdateSession } from '../protocol/sessions.js';
import type { CreateToken, Token } from '../protocol/tenants.js';
import { type FollowOptions, follow } from './follow.js';
import { type Handlers, RunHandle } from './run.js';
import type { Bytes } from './transport.js';
import { filePath, keyed, path, raw, type Transport } from './transport.js';

const BYTES = 'application/octet-stream';

export type RunOptions = RunOverrides & {
  when_busy?: WhenBusy;
  /** For a day, the same key and input give the run that they first started. Default: a new key. */
  idempotencyKey?: string;
};

export class SessionHandle {
  private readonly route: string;

  constructor(
    private readonly transport: Transport,
    readonly id: string,
    private readonly handlers: Handlers,
  ) {
    this.route = path`/sessions/${id}`;
  }

  /** Starts a run. With `when_busy: "steer"` it may be the one that was open already. */
  async run(input: Input, { idempotencyKey, ...options }: RunOptions = {}): Promise<RunHandle> {
    const run = await this.transport.json<Run>('POST', `${this.route}/runs`, {
      body: { ...options, input },
      headers: keyed(idempotencyKey),
    });
    return this.attach(run.id);
  }

  /** Starts a run and reads it as `run` would, on one request, so that its first text comes sooner. Nothing is sent until you read. */
  stream(
    input: Input,
    { signal, idempotencyKey, ...options }: RunOptions & Pick<FollowOptions, 'signal'> = {},
  ): AsyncGenerator<Event> {
    const source = (either: AbortSignal): AsyncIterable<Event> =>
      follow(
        this.transport,
        `${this.route}/runs`,
        { signal: either },
        { body: { ...options, input, stream: true }, headers: keyed(idempotencyKey) },
      );
    return RunHandle.answering(source, (id) => this.attach(id), signal);
  }

  /** A run that was started earlier, or elsewhere. */
  attach(runId: string): RunHandle {
    return new RunHandle(this.transport, this.id, runId, this.handlers);
  }

  /** All of the session's events, and then new ones as they come. It answers no calls. */
  follow(options: FollowOptions = {}): AsyncGenerator<Event> {
    return follow(this.transport, `${this.route}/events`, options);
  }

  /** The events so far. */
  events(query: { after?: number; deltas?: boolean } = {}): AsyncGenerator<Event> {
    return this.transport.list(`${this.route}/events`, { ...query, limit: 1000 });
  }

  runs(): AsyncGenerator<Run> {
    return this.transport.list(`${this.route}/runs`);
  }

  messages(): AsyncGenerator<Message> {
    return this.transport.list(`${this.route}/messages`);
  }

  answer(callId: string, body: Answer): Promise<Resolution> {
    return this.transport.json('POST', this.route + path`/actions/${callId}`, { body });
  }

  files(query: { at?: number; prefix?: string } = {}): AsyncGenerator<FileInfo> {
    return this.transport.list(`${this.route}/files`, query);
  }

  async readFile(file: string, query: { at?: number } = {}): Promise<Uint8Array> {
    return this.transport.bytes('GET', this.routeOf(file), { query });
  }

  async writeFile(file: string, content: Bytes): Promise<void> {
    await this.transport.bytes('PUT', this.routeOf(file), raw(content, BYTES));
  }

  /** Stores a file of up to 100 MiB, also during a run. It gives the block that puts it into an input. */
  async upload(name: string, content: Bytes): Promise<{ type: 'file'; upload: string }> {
    const request = { ...raw(content, BYTES), query: { name } };
    return { type: 'file', upload: (await this.transport.json<Upload>('POST', `${this.route}/uploads`, request)).id };
  }

  /** A patch for `git apply`. It is bytes, since the files in it need not be UTF-8. */
  diff(query: DiffQuery = {}): Promise<Uint8Array> {
    return this.transport.bytes('GET', `${this.route}/diff`, { query });
  }

  /** A folder as a zip archive, without what git would ignore. */
  zip(query: { path?: string; at?: number; ignored?: boolean } = {}): Promise<Uint8Array> {
    return this.transport.bytes('GET', `${this.route}/zip`, { query });
  }

  /** Makes a URL that shows a service or a folder. Whoever has the URL can open it. */
  preview(body: CreatePreview): Promise<NewPreview> {
    return this.transport.json('POST', `${this.route}/previews`, { body });
  }

  async fork(body: ForkSession = {}): Promise<SessionHandle> {
    const { id } = await this.transport.json<Session>('POST', `${this.route}/fork`, { body });
    return new SessionHandle(this.transport, id, this.handlers);
  }

  rewind(to: number): Promise<Session> {
    return this.transport.json('POST', `${this.route}/rewind`, { body: { to } });
  }

  token(body: CreateToken = {}): Promise<Token> {
    return this.transport.json('POST', `${this.route}/tokens`, { body });
  }

  get(): Promise<Session> {
    return this.transport.json('GET', this.route);
  }

  update(body: UpdateSession): Promise<Session> {
    return this.transport.json('PATCH', this.route, { body });
  }

  delete(): Promise<void> {
    return this.transport.json('DELETE', this.route);
  }

  private routeOf(file: string): string {
    return `${this.route}/files/${filePath(file)}`;
  }
}
