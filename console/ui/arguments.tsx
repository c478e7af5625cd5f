import type { ReactNode } from 'react';
import { json } from '../lib/format.js';

/** Every argument of a call, with texts as they are and not as JSON strings. */
export function Arguments({ of }: { of: Record<string, unknown> }): ReactNode {
  return (
    <dl className="arguments">
      {Object.entries(of).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            <pre>{typeof value === 'string' ? value : json(value)}</pre>
          </dd>
        </div>
      ))}
    </dl>
  );
}
