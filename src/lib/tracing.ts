import {
  type Attributes,
  type Context,
  ROOT_CONTEXT,
  type Span,
  type SpanKind,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { SetupError } from './errors.js';
import { VERSION } from './host.js';

export interface Tracing {
  /** `parent` is a span, or a W3C traceparent. */
  start(name: string, kind: SpanKind, parent: Span | string | undefined, attributes: Attributes): Span;
  close(): Promise<void>;
}

/** Undefined, with none of the SDK loaded, unless the OTEL_* settings name somewhere to send to. */
export async function openTracing(env: Record<string, string | undefined>): Promise<Tracing | undefined> {
  const endpoint =
    env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT ??
    (env.OTEL_EXPORTER_OTLP_ENDPOINT && `${env.OTEL_EXPORTER_OTLP_ENDPOINT.replace(/\/+$/, '')}/v1/traces`);
  const exporter = env.OTEL_TRACES_EXPORTER ?? (endpoint ? 'otlp' : 'none');
  if (exporter === 'none' || env.OTEL_SDK_DISABLED?.toLowerCase() === 'true') return undefined;
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ?? env.OTEL_EXPORTER_OTLP_PROTOCOL ?? 'http/protobuf';
  if (exporter !== 'otlp' || protocol !== 'http/protobuf')
    throw new SetupError(
      'Traces are sent only as OTLP over http/protobuf. Set OTEL_TRACES_EXPORTER and OTEL_EXPORTER_OTLP_PROTOCOL to that, or unset them.',
    );
  const [{ BasicTracerProvider, BatchSpanProcessor }, { OTLPTraceExporter }, resources] = await Promise.all([
    import('@opentelemetry/sdk-trace-base'),
    import('@opentelemetry/exporter-trace-otlp-proto'),
    import('@opentelemetry/resources'),
  ]);
  const ours = resources.resourceFromAttributes({ 'service.name': 'reprise', 'service.version': VERSION });
  const provider = new BasicTracerProvider({
    resource: resources
      .defaultResource()
      .merge(ours)
      .merge(resources.detectResources({ detectors: [resources.envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url: endpoint }))],
  });
  const tracer: Tracer = provider.getTracer('reprise', VERSION);
  return {
    start: (name, kind, parent, attributes) => tracer.startSpan(name, { kind, attributes }, contextOf(parent)),
    close: () => provider.shutdown(),
  };
}

export function traceparentOf(span: Span): string {
  const { traceId, spanId, traceFlags } = span.spanContext();
  return `00-${traceId}-${spanId}-0${traceFlags & 1}`;
}

function contextOf(parent: Span | string | undefined): Context {
  if (typeof parent === 'object') return trace.setSpan(ROOT_CONTEXT, parent);
  const [, traceId, spanId = '', flags = ''] =
    /^00-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})$/.exec(parent ?? '') ?? [];
  return traceId
    ? trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true })
    : ROOT_CONTEXT;
}
