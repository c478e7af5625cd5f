import { type ReactNode, useEffect, useState } from 'react';
import { stored, useStored } from '../../lib/stored.js';
import { AgentOptions } from '../agents/agent-options.js';

const TYPING_MS = 250;
const filters = stored('sessionStorage', 'session-filters');

export function useFilters(): Record<string, string> {
  return Object.fromEntries(new URLSearchParams(useStored(filters)));
}

function setFilter(name: string, value: string): void {
  const query = new URLSearchParams(filters.get());
  if (value) query.set(name, value);
  else query.delete(name);
  filters.set(query.toString());
}

export function Filters(): ReactNode {
  const { status = '', agent = '', user = '' } = useFilters();
  const [typed, setTyped] = useState(user);
  useEffect(() => {
    const timer = setTimeout(() => setFilter('user', typed), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  return (
    <search className="row wrap">
      <select aria-label="Status" value={status} onChange={(event) => setFilter('status', event.target.value)}>
        <option value="">Any status</option>
        <option value="running">Running</option>
        <option value="waiting">Waiting</option>
        <option value="idle">Idle</option>
      </select>
      <select aria-label="Agent" value={agent} onChange={(event) => setFilter('agent', event.target.value)}>
        <option value="">Any agent</option>
        <AgentOptions />
      </select>
      <input
        type="search"
        aria-label="User"
        placeholder="User"
        maxLength={256}
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
      />
      {(status || agent || user) && (
        <button
          type="button"
          className="quiet"
          onClick={() => {
            setTyped('');
            filters.set('');
          }}
        >
          Clear
        </button>
      )}
    </search>
  );
}
