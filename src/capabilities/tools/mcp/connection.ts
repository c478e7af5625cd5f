import {
  Client,
  type Tool as McpTool,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import type { Outbound } from '../../../core/ports/network.js';
import { messageOf } from '../../../lib/errors.js';
import { unmarkJson, unmarkString } from '../../../lib/exact-json.js';
import { VERSION } from '../../../lib/host.js';
import { isObject } from '../../../lib/json.js';
import { withTimeout } from '../../../lib/time.js';
import { exactResponse, mendedTool, withoutNulls } from './leniency.js';
import { type Caller, OpenCalls } from './open-calls.js';

const CONNECT_MS = 30_000;
/** How long a listing stands for a server that does not announce changes. */
export const LIST_MS = 60_000;
/** How long a server that is down is left alone. */
const DOWN_MS = 30_000;
const MAX_PAGES = 50;
/** How long a server has to say which revisions it speaks, before it is taken for one that cannot say. */
const PROBE_MS = 5000;

/** What a server has for its clients. */
export interface Listing {
  at: number;
  tools: McpTool[];
  /** The names of the entries that are no tools, as far as they have names. */
  malformed: string[];
  instructions?: string;
  hasResources: boolean;
}

/** Where sessions that reach one server with the same credentials keep its listing for each other. */
export interface SharedListing {
  get(): Listing | undefined;
  set(listing: Listing | undefined): void;
}

/** One session's link to one MCP server. It connects when needed, and again after that link has broken. */
export class Connection {
  private client?: Promise<Client>;
  private listed?: Listing;
  private malformed = new Set<string>();
  private down?: { at: number; error: unknown };
  /** After a call, the server may have other tools for this session than for a new one. */
  private hasCalled = false;
  private readonly calls = new OpenCalls();
  private requests = 0;
  private retired = false;

  constructor(
    private readonly transport: () => Transport & { noise?: string },
    private readonly shared?: SharedListing,
  ) {}

  /** With `insist`, a server that was down a moment ago is tried all the same. */
  async listing(outer: AbortSignal, insist = false): Promise<Listing> {
    const known = [this.listed, this.hasCalled ? undefined : this.shared?.get()].find(
      (listing) => listing && Date.now() - listing.at < LIST_MS,
    );
    if (known) return known;
    if (this.down && Date.now() - this.down.at < DOWN_MS && !insist) throw this.down.error;
    try {
      const listing = await withTimeout(CONNECT_MS, outer, (signal) =>
        this.use(signal, (client) => this.list(client, signal)),
      );
      if (!this.hasCalled) this.shared?.set(listing);
      [this.listed, this.down] = [listing, undefined];
      return listing;
    } catch (error) {
      if (!outer.aborted) this.down = { at: Date.now(), error };
      this.disconnect();
      throw error;
    }
  }

  /** A request on the model's behalf. If it gets no answer, the next listing finds out whether the server is down. */
  async call<T>(caller: Caller, request: (client: Client, signal: AbortSignal) => Promise<T>): Promise<T> {
    // From here on it hears of changes itself.
    if (!this.hasCalled) this.listed ??= this.shared?.get();
    this.hasCalled = true;
    try {
      return await this.calls.during(caller, (signal) => this.use(signal, (client) => request(client, signal)));
    } catch (error) {
      if (!(error instanceof ProtocolError) && !caller.scope.signal.aborted) this.forgetListing();
      throw error;
    }
  }

  /** Closes it once no request is using it. */
  retire(): void {
    this.retired = true;
    if (this.requests === 0) this.disconnect();
  }

  private async list(client: Client, signal: AbortSignal): Promise<Listing> {
    this.malformed = new Set();
    const { tools } = await client.listTools(undefined, { signal, cacheMode: 'bypass' });
    return {
      at: Date.now(),
      tools,
      malformed: [...this.malformed],
      instructions: client.getInstructions(),
      hasResources: Boolean(client.getServerCapabilities()?.resources),
    };
  }

  private readonly forgetListing = (): void => {
    this.listed = undefined;
    this.shared?.set(undefined);
  };

  /** A server that has forgotten our session has not acted on the request, so that alone is sent again, once. */
  private async use<T>(signal: AbortSignal, request: (client: Client) => Promise<T>): Promise<T> {
    this.requests++;
    try {
      const connecting = this.connected(signal);
      const client = await connecting;
      return await request(client).catch(async (error: unknown) => {
        const isForgotten =
          error instanceof SdkHttpError &&
          (error.status === 404 || (error.status === 400 && /session/i.test(error.message)));
        if (!isForgotten || !client.transport?.sessionId) throw error;
        // Calls beside this one are about to hear the same, so the old client is left to them for a moment.
        if (this.client === connecting) this.disconnect(CONNECT_MS);
        return request(await this.connected(signal));
      });
    } finally {
      if (--this.requests === 0 && this.retired) this.disconnect();
    }
  }

  private connected(signal: AbortSignal): Promise<Client> {
    if (this.client) return this.client;
    const forget = (): void => {
      if (this.client === connecting) this.client = undefined;
    };
    const connecting: Promise<Client> = this.open('auto', signal)
      // Some older servers fail, or exit, on any request before `initialize`.
      .catch((error: unknown) => (signal.aborted ? Promise.reject(error) : this.open('legacy', signal)))
      .then(
        (client) => {
          client.onclose = forget;
          return client;
        },
        (error: unknown) => {
          forget();
          throw error;
        },
      );
    this.client = connecting;
    return connecting;
  }

  /** With `auto`, in the newest revision that both sides speak. */
  private async open(mode: 'auto' | 'legacy', signal: AbortSignal): Promise<Client> {
    const transport = this.transport();
    const client = new Client(
      { name: 'reprise', version: VERSION },
      {
        capabilities: { elicitation: { form: {} } },
        listMaxPages: MAX_PAGES,
        versionNegotiation: { mode, probe: { timeoutMs: PROBE_MS } },
        // The newest revision announces changes only to a client that subscribes.
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: this.forgetListing } },
      },
    );
    client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) =>
      params.mode === 'url' ? { action: 'cancel' } : this.calls.elicit(params, mcpReq.signal),
    );
    client.setNotificationHandler('notifications/tools/list_changed', this.forgetListing);
    try {
      await client.connect(transport, { signal, timeout: CONNECT_MS });
    } catch (error) {
      void transport.close().catch(() => {});
      throw transport.noise ? new Error(`${messageOf(error)}. It printed: ${transport.noise}`) : error;
    }
    const deliver = transport.onmessage;
    transport.onmessage = (message, extra) =>
      deliver?.('result' in message ? { ...message, result: this.mended(message.result) } : message, extra);
    return client;
  }

  private mended<T extends object>(given: T): T {
    const result = withoutNulls(given);
    if (!('tools' in result) || !Array.isArray(result.tools)) return result;
    const tools = result.tools.flatMap((entry: unknown) => {
      const tool = mendedTool(entry);
      if (!tool) this.malformed.add(isObject(entry) && typeof entry.name === 'string' ? entry.name : '');
      return tool ?? [];
    });
    return { ...result, tools };
  }

  private disconnect(afterMs = 0): void {
    const { client } = this;
    this.client = undefined;
    this.listed = undefined;
    setTimeout(() => client?.then((open) => open.close()).catch(() => {}), afterMs).unref();
  }
}

export function httpTransport(egress: Outbound, url: string, headers: Record<string, string>): Transport {
  return new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers },
    fetch: (to, init) => egress.fetch(to, exactRequest(init ?? {})).then(exactResponse),
  });
}

/** A tool can ask that an argument be repeated in a header. */
function exactRequest(init: RequestInit): RequestInit {
  if (typeof init.body !== 'string') return init;
  const headers = [...new Headers(init.headers)].map(([name, value]): [string, string] => [name, unmarkString(value)]);
  return { ...init, headers: new Headers(headers), body: unmarkJson(init.body) };
}
