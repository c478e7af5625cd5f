import { FileText, FolderOpen } from 'lucide-react';
import { memo, type ReactNode, useState } from 'react';
import { path } from '../../../../src/client/transport.js';
import type { FileInfo } from '../../../../src/protocol/files.js';
import { useList } from '../../../api/use-list.js';
import { size } from '../../../lib/format.js';
import { Empty, Listed } from '../../../ui/states.js';
import { useSession } from '../scope.js';
import { FileView } from './file-view.js';

export const Files = memo(function Files(): ReactNode {
  const { session, outline } = useSession();
  const list = useList<FileInfo>(path`/sessions/${session.id}/files`, { at: outline.filesAt, limit: 500 });
  const [chosen, choose] = useState<string>();
  const file = list.data?.find((each) => each.path === chosen) ?? list.data?.[0];
  const empty = (
    <Empty icon={FolderOpen} title="The workspace is empty">
      <p>Files that the agent writes, and those that you attach, show up here.</p>
    </Empty>
  );
  return (
    <div className={file ? 'files' : 'page'}>
      <nav aria-label="Files">
        <Listed list={list} empty={empty}>
          {(files) =>
            files.map((each) => (
              <button
                type="button"
                key={each.path}
                className="quiet"
                title={each.path}
                aria-current={each === file}
                onClick={() => choose(each.path)}
              >
                <FileText /> <span className="clip grow">{each.path}</span> <small>{size(each.size)}</small>
              </button>
            ))
          }
        </Listed>
      </nav>
      {file && <FileView key={file.path} file={file} />}
    </div>
  );
});
