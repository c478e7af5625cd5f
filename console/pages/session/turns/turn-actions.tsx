import { Eye, GitFork, Undo2 } from 'lucide-react';
import type { ReactNode } from 'react';
import type { Turn } from '../log/outline.js';
import { useSession } from '../scope.js';

const ACTIONS = [
  { action: 'context', label: 'What the model saw', icon: Eye },
  { action: 'fork', label: 'Fork from here', icon: GitFork },
  { action: 'rewind', label: 'Rewind to here', icon: Undo2 },
] as const;

export function TurnActions({ turn }: { turn: Turn }): ReactNode {
  const { ask } = useSession();
  return (
    <span className="turn-actions">
      {ACTIONS.map(({ action, label, icon: Icon }) => (
        <button
          key={action}
          type="button"
          className="quiet"
          aria-label={label}
          title={label}
          disabled={action !== 'context' && !turn.end}
          onClick={() => ask({ action, turn })}
        >
          <Icon />
        </button>
      ))}
    </span>
  );
}
