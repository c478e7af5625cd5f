import { createPatch } from 'diff';
import { type ReactNode, useMemo } from 'react';
import { plural } from '../lib/format.js';
import { type PatchLine, parseHunks } from '../lib/patch.js';

const MAX_LINES = 1500;
const SIGNS = { added: '+', removed: '-', same: ' ', note: ' ' };

export function DiffLines({ lines, numbered = true }: { lines: PatchLine[]; numbered?: boolean }): ReactNode {
  return (
    <div className="diff">
      {lines.slice(0, MAX_LINES).map(({ key, kind, text, before, after }) => (
        <div key={key} className={kind}>
          {numbered && <i>{before}</i>}
          {numbered && <i>{after}</i>}
          <b>{SIGNS[kind]}</b>
          <span>{text}</span>
        </div>
      ))}
      {lines.length > MAX_LINES && <div className="note">… and {plural(lines.length - MAX_LINES, 'more line')}</div>}
    </div>
  );
}

/** The changes from one text to another, whole: nothing of either is left out as context. */
export function TextDiff({ before, after }: { before: string; after: string }): ReactNode {
  const lines = useMemo(() => {
    const patch = createPatch('', `${before}\n`, `${after}\n`, '', '', { context: MAX_LINES, timeout: 200 });
    return parseHunks(patch?.split('\n') ?? []).filter((line) => line.kind !== 'note');
  }, [before, after]);
  if (lines.length > 0) return <DiffLines lines={lines} numbered={false} />;
  return <pre>{before === after ? after : `Before:\n${before}\n\nAfter:\n${after}`}</pre>;
}
