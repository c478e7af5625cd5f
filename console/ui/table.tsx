import type { ReactNode } from 'react';

export interface Column<T> {
  name: string;
  cell(item: T): ReactNode;
  /** `wide` leaves the column out on a phone, and `number` aligns it right. */
  className?: string;
}

export function Table<T extends { id: string }>({ columns, items }: { columns: Column<T>[]; items: T[] }): ReactNode {
  return (
    <div className="card table">
      <table>
        <thead>
          <tr>
            {columns.map(({ name, className }) => (
              <th key={name} className={className}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {items.map((item) => (
            <tr key={item.id}>
              {columns.map(({ name, className, cell }) => (
                <td key={name} className={className}>
                  {cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
