import type { ReactNode } from 'react';
import type { UsageRow } from '../../../src/protocol/usage.js';
import type { Measure } from './measures.js';

const dayName = new Intl.DateTimeFormat('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

/** The next round number, so that the axis reads well. */
function ceilingOf(most: number): number {
  const unit = 10 ** Math.floor(Math.log10(most || 1));
  return Math.ceil((most || 1) / unit) * unit;
}

export function DayChart({ days, rows, measure }: { days: string[]; rows: UsageRow[]; measure: Measure }): ReactNode {
  const values = new Map(rows.map((row) => [row.day, measure.of(row)]));
  const top = ceilingOf(Math.max(...values.values()));
  const bars = days.map((day) => ({ name: dayName.format(new Date(day)), value: values.get(day) ?? 0 }));
  return (
    <section className="card padded stack">
      <h2>{measure.name} by day</h2>
      <div className="chart">
        <div className="y-axis">
          {[top, top / 2, 0].map((value) => (
            <span key={value}>{measure.format(value)}</span>
          ))}
        </div>
        <div className="bars">
          {bars.map(({ name, value }) => (
            <div
              key={name}
              role="img"
              aria-label={`${name}: ${measure.format(value)}`}
              title={`${name}: ${measure.format(value)}`}
            >
              {value > 0 && <i style={{ height: `${(100 * value) / top}%` }} />}
            </div>
          ))}
        </div>
        <div className="x-axis">
          <span>{bars[0]?.name}</span>
          <span>{bars[bars.length >> 1]?.name}</span>
          <span>{bars.at(-1)?.name}</span>
        </div>
      </div>
    </section>
  );
}
