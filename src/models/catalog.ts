import type { ModelCatalog, ModelClient } from '../core/ports/model.js';
import type { Model, ModelConfig, ProviderConfig } from '../protocol/models.js';
import type { Adapter, AdapterFactory } from './adapter.js';
import { anthropicMessages } from './anthropic-messages/request.js';
import { HttpModel } from './client.js';
import type { ModelsConfig } from './config.js';
import { demoModel } from './demo.js';
import { openAiCompletions } from './openai-completions/request.js';
import { openAiResponses } from './openai-responses/request.js';

const ADAPTERS: Record<ProviderConfig['api'], AdapterFactory> = {
  'openai-completions': openAiCompletions,
  'openai-responses': openAiResponses,
  'anthropic-messages': anthropicMessages,
};
const DEFAULT_WINDOW = 128_000;
const DEFAULT_OUTPUT = 8192;

/** The operator's models. Without any provider, it has the demo alone. */
export class Catalog implements ModelCatalog {
  readonly defaultId: string;
  private readonly providers = new Map<string, { config: ProviderConfig; adapter: Adapter }>();

  constructor({ providers, default_model }: ModelsConfig) {
    for (const [name, config] of Object.entries(providers)) {
      this.providers.set(name, { config, adapter: ADAPTERS[config.api](config) });
    }
    this.defaultId = default_model ?? this.listedIds()[0] ?? demoModel.info.id;
  }

  list(): Model[] {
    return [...new Set([this.defaultId, ...this.listedIds()])].flatMap((id) => this.find(id)?.info ?? []);
  }

  find(id: string): ModelClient | undefined {
    if (id === demoModel.info.id) return this.providers.size === 0 ? demoModel : undefined;
    const [, name = '', modelId = ''] = /^([^/]+)\/(.+)$/.exec(id) ?? [];
    const { config, adapter } = this.providers.get(name) ?? {};
    const model: ModelConfig | undefined = config?.models
      ? config.models.find((m) => m.id === modelId)
      : { id: modelId };
    if (!config || !adapter || !model) return undefined;

    const { context_window = DEFAULT_WINDOW, max_output_tokens = DEFAULT_OUTPUT, cost = {}, vision = true } = model;
    const info = {
      id,
      name: model.name ?? modelId,
      context_window,
      max_output_tokens,
      cost,
      vision,
      default: id === this.defaultId,
    };
    const target = { ...model, max_output_tokens, compat: { ...config.compat, ...model.compat } };
    return new HttpModel(info, target, adapter, [config.api_key ?? '', ...Object.values(config.headers ?? {})]);
  }

  private listedIds(): string[] {
    return [...this.providers].flatMap(([name, { config }]) => (config.models ?? []).map(({ id }) => `${name}/${id}`));
  }
}
