import type { ReactNode } from 'react';

export function Figures({ of }: { of: Record<string, string> }): ReactNode {
  return (
    <dl className="figures">
      {Object.entries(of).map(([name, value]) => (
        <div className="card" key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
