import { Circle, CircleCheck, CircleDot, ListChecks } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Transcript } from '../../../../src/client/index.js';

const ICONS = { pending: Circle, active: CircleDot, done: CircleCheck };

export function Todos({ items }: { items: Transcript['todos'] }): ReactNode {
  if (items.length === 0) return null;
  const done = items.filter(({ status }) => status === 'done');
  return (
    <details className="card todos">
      <summary className="row">
        <ListChecks />
        <b>
          {done.length} of {items.length} done
        </b>
        <span className="clip grow muted">{items.find(({ status }) => status === 'active')?.text}</span>
      </summary>
      <ul>
        {items.map(({ text, status }, index) => {
          const Icon = ICONS[status] ?? Circle;
          return (
            // biome-ignore lint/suspicious/noArrayIndexKey: items have no id, and two may have one text
            <li key={index} className={`row ${status}`}>
              <Icon aria-label={status} /> {text}
            </li>
          );
        })}
      </ul>
    </details>
  );
}
