import type { ReactNode } from 'react';
import type { Agent } from '../../../src/client/index.js';
import { useList } from '../../api/use-list.js';

export function AgentOptions(): ReactNode {
  return useList<Agent>('/agents', { limit: 1000 }).data?.map(({ id, name }) => <option key={id}>{name}</option>);
}
