import { useQuery } from '@tanstack/react-query';
import { ChevronRight, FileDiff } from 'lucide-react';
import { memo, type ReactNode, useState } from 'react';
import { useApi } from '../../../api/client.js';
import { plural } from '../../../lib/format.js';
import type { FilePatch } from '../../../lib/patch.js';
import { DiffLines } from '../../../ui/diff.js';
import { Empty, Loaded } from '../../../ui/states.js';
import { useSession } from '../scope.js';
import { type Patch, readPatch } from './read-patch.js';

const OPEN_AT_FIRST = 10;

export const Changes = memo(function Changes(): ReactNode {
  const api = useApi();
  const { session, outline } = useSession();
  const [chosen, choose] = useState('');
  const run = outline.runs.get(chosen);
  const range = {
    from: run?.events.find(({ type }) => type === 'agent_start')?.seq,
    to: run?.end?.seq ?? outline.filesAt,
  };
  const query = useQuery({
    queryKey: ['diff', session.id, range],
    queryFn: ({ signal }) => readPatch(api, session.id, range, signal),
    staleTime: Infinity,
    gcTime: 0,
  });
  return (
    <div className="scroll">
      <div className="page">
        <div className="row">
          <select aria-label="Changes of" value={chosen} onChange={(event) => choose(event.target.value)}>
            <option value="">The whole session</option>
            {[...outline.runs.values()].map(({ id, number, end }) =>
              end?.data.files.length ? (
                <option key={id} value={id}>{`Run ${number}: ${plural(end.data.files.length, 'file')}`}</option>
              ) : null,
            )}
          </select>
        </div>
        <Loaded<Patch> query={query}>
          {({ files, isCut }) => (
            <>
              {files.length === 0 && (
                <Empty icon={FileDiff} title="No changes">
                  <p>The files are as they were at the start.</p>
                </Empty>
              )}
              {files.map((file, index) => (
                // biome-ignore lint/suspicious/noArrayIndexKey: a file that became a link is there twice
                <FileChanges key={`${index} ${file.path}`} file={file} startsOpen={index < OPEN_AT_FIRST} />
              ))}
              {isCut && (
                <p className="notice warn">
                  There is more than fits here. GET /v1/sessions/{session.id}/diff has all of it.
                </p>
              )}
            </>
          )}
        </Loaded>
      </div>
    </div>
  );
});

function FileChanges({ file: { path, lines }, startsOpen }: { file: FilePatch; startsOpen: boolean }): ReactNode {
  const [isOpen, setOpen] = useState(startsOpen);
  const total = (kind: string): number => lines.filter((line) => line.kind === kind).length;
  return (
    <div className="card">
      <button type="button" className="summary" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <ChevronRight className="chevron" /> <b className="mono clip grow">{path}</b>
        <span className="good">+{total('added')}</span> <span className="bad">−{total('removed')}</span>
      </button>
      {isOpen &&
        (lines.length > 0 ? (
          <DiffLines lines={lines} />
        ) : (
          <p className="output">The file is binary or empty, or only its mode changed.</p>
        ))}
    </div>
  );
}
