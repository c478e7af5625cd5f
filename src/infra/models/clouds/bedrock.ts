import { Readable } from 'node:stream';
import { bedrockServiceAt, regionIn, signedForAws } from '../../../lib/aws.js';
import { exactJson, markLargeNumbers } from '../../../lib/exact-json.js';
import { parseObject } from '../../../lib/json.js';
import { MIB } from '../../../protocol/limits.js';
import { bodyOf, responseWith } from '../transport.js';
import type { Cloud } from './cloud.js';

const STREAM_ROUTE = '/invoke-with-response-stream';
/** AWS's own limit on one message of an event stream. */
const MAX_FRAME_BYTES = 24 * MIB;
const STATUS_OF_EXCEPTION: Record<string, number> = { throttlingException: 429, validationException: 400 };

/**
 * Amazon Bedrock, with an API key or signed with the credentials of AWS's chain. Under /anthropic it takes Claude's requests
 * as they are. Its older route for Claude has a body and a binary stream of its own.
 */
export const bedrock: Cloud = {
  rewrite(request, { api, base_url }) {
    if (api !== 'anthropic-messages' || request.url.endsWith('/anthropic/v1/messages')) return request;
    const { model, stream: _, ...body } = JSON.parse(markLargeNumbers(request.body));
    const anthropic_beta = request.headers.get('anthropic-beta')?.split(/\s*,\s*/);
    for (const name of ['anthropic-version', 'anthropic-beta']) request.headers.delete(name);
    return {
      ...request,
      url: `${base_url}/model/${encodeURIComponent(model)}${STREAM_ROUTE}`,
      body: exactJson({ anthropic_version: 'bedrock-2023-05-31', anthropic_beta, ...body }),
    };
  },
  async authorize(request) {
    const key = process.env.AWS_BEARER_TOKEN_BEDROCK?.trim();
    if (key) {
      if (request.url.endsWith('/v1/messages')) request.headers.set('x-api-key', key);
      else request.headers.set('authorization', `Bearer ${key}`);
      return request.headers;
    }
    const region = regionIn(request.url) ?? process.env.AWS_REGION ?? process.env.AWS_DEFAULT_REGION;
    if (!region) throw new Error('base_url names no region, and AWS_REGION is not set.');
    const service = bedrockServiceAt(request.url) ?? 'bedrock';
    return (await signedForAws({ ...request, method: 'POST', service, region })).headers;
  },
  translate: (response, { url }) =>
    url.endsWith(STREAM_ROUTE)
      ? responseWith(Readable.from(eventsIn(bodyOf(response)), { objectMode: false }))
      : response,
};

/** Each frame begins with its length. One holds an event of Anthropic's in base64, or else an exception. */
async function* eventsIn(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const { EventStreamCodec } = await import('@smithy/core/event-streams');
  const codec = new EventStreamCodec(
    (bytes) => Buffer.from(bytes).toString(),
    (text) => Buffer.from(text),
  );
  let held = Buffer.of();
  for await (const chunk of body) {
    held = Buffer.concat([held, chunk]);
    while (held.length >= 4) {
      const length = held.readUInt32BE();
      if (length > MAX_FRAME_BYTES) throw new Error("the answer is not in Bedrock's framing");
      if (held.length < length) break;
      const { headers, body: payload } = codec.decode(held.subarray(0, length));
      held = held.subarray(length);
      const said = parseObject(Buffer.from(payload).toString());
      if (headers[':message-type']?.value !== 'event') {
        const type = String((headers[':exception-type'] ?? headers[':error-code'])?.value);
        const error = {
          status: STATUS_OF_EXCEPTION[type] ?? 503,
          type,
          message: said?.message ?? headers[':error-message']?.value,
        };
        yield Buffer.from(`event: error\ndata: ${JSON.stringify(error)}\n\n`);
      } else if (typeof said?.bytes === 'string') {
        yield Buffer.from(
          `data: ${Buffer.from(said.bytes, 'base64')
            .toString()
            .replace(/[\r\n]/g, ' ')}\n\n`,
        );
      }
    }
  }
}
