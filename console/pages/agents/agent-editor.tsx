import type { ReactNode } from 'react';
import { useLocation } from 'wouter';
import type { Agent } from '../../../src/client/index.js';
import { path } from '../../../src/client/transport.js';
import { useApi } from '../../api/client.js';
import { json } from '../../lib/format.js';
import { parseObject } from '../../lib/json-object.js';
import { FormDialog } from '../../ui/dialog.js';

const STARTER = {
  name: 'assistant',
  description: 'Works on files, and asks before it changes anything',
  instructions: 'You are a careful assistant.',
  permissions: { mode: 'ask_risky' },
};

/** An agent as its author wrote it. */
export function sourceOf({
  id: _id,
  version: _version,
  created_at: _created,
  updated_at: _updated,
  ...definition
}: Agent): string {
  return json(definition);
}

interface Props {
  /** The version to start from. Without it, a new agent is made. */
  agent?: Agent;
  onSaved?(): void;
  onClose(): void;
}

export function AgentEditor({ agent, onSaved, onClose }: Props): ReactNode {
  const { http } = useApi();
  const [, navigate] = useLocation();
  async function save(field: (name: string) => string): Promise<void> {
    const body = parseObject(field('definition'));
    if (agent) await http.json('PUT', path`/agents/${agent.id}`, { body });
    else navigate(`/agents/${(await http.json<Agent>('POST', '/agents', { body })).id}`);
    onSaved?.();
  }
  return (
    <FormDialog
      title={agent ? `Edit ${agent.name}, from version ${agent.version}` : 'New agent'}
      verb="Save"
      wide
      submit={save}
      onClose={onClose}
    >
      <textarea
        name="definition"
        className="mono"
        aria-label="Definition"
        rows={20}
        spellCheck={false}
        defaultValue={agent ? sourceOf(agent) : json(STARTER)}
      />
      <p className="muted">The API reference lists the fields. Sessions keep the version that they started with.</p>
    </FormDialog>
  );
}
