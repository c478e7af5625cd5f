import { TenantError } from '../lib/errors.js';
import { Mask } from '../lib/mask.js';
import { PLACEHOLDER } from '../protocol/connections.js';
import type { SessionFields } from '../protocol/events.js';

type Texts = Record<string, string>;

/** The secrets that one session can use: its tenant's and its user's. */
export class Secrets {
  readonly mask: Mask;

  constructor(
    private readonly ofTenant: Map<string, string>,
    private readonly ofUser: Map<string, string>,
    private readonly session: Pick<SessionFields, 'user' | 'metadata'>,
  ) {
    this.mask = new Mask([...ofTenant.values(), ...ofUser.values()]);
  }

  /** Fills the placeholders in, once. One that has no value is a TenantError. */
  environment(templates: Texts = {}): Texts {
    return this.fill(templates, (value) => value.replaceAll('\0', ''));
  }

  /** The same, with what a header cannot carry percent-encoded. */
  headers(templates: Texts = {}): Texts {
    return this.fill(templates, (value) =>
      value
        .trim()
        .toWellFormed()
        .replace(/[^ -~]+/g, encodeURIComponent),
    );
  }

  private fill(templates: Texts, clean: (value: string) => string): Texts {
    const filled = Object.entries(templates).map(([name, template]) => [
      name,
      clean(template.replace(PLACEHOLDER, (_, placeholder: string) => this.valueOf(placeholder))),
    ]);
    return Object.fromEntries(filled);
  }

  private valueOf(placeholder: string): string {
    const { user, metadata } = this.session;
    const [, kind, name = ''] = /^(secrets|user\.secrets|session\.metadata)\.(.+)$/.exec(placeholder) ?? [];
    let value: unknown = placeholder === 'session.user' ? user : undefined;
    if (kind === 'secrets') value = this.ofTenant.get(name);
    if (kind === 'user.secrets') value = this.ofUser.get(name);
    if (kind === 'session.metadata' && Object.hasOwn(metadata, name)) value = metadata[name];
    if (value !== undefined && value !== null) return typeof value === 'string' ? value : JSON.stringify(value);
    const cure = kind?.endsWith('secrets')
      ? `Set it with PUT /v1/secrets/${name}${kind === 'secrets' ? '' : "?user=, for the session's user"}`
      : 'Set it on the session';
    throw new TenantError(`{{${placeholder}}} has no value. ${cure}.`);
  }
}
