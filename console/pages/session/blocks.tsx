import { Paperclip } from 'lucide-react';
import type { ReactNode } from 'react';
import type { InputBlock, ReplyBlock } from '../../../src/protocol/content.js';
import { json } from '../../lib/format.js';
import { BlobPicture } from '../../ui/picture.js';
import { useSession } from './scope.js';

/** Content exactly as it is: no text here is read as Markdown. */
export function Blocks({ of }: { of: readonly (InputBlock | ReplyBlock)[] }): ReactNode {
  // biome-ignore lint/suspicious/noArrayIndexKey: a message's blocks never move
  return of.map((block, index) => <Block key={index} block={block} />);
}

function Block({ block }: { block: InputBlock | ReplyBlock }): ReactNode {
  const { session } = useSession();
  switch (block.type) {
    case 'image':
      return <BlobPicture session={session.id} block={block} />;
    case 'file':
      return (
        <span className="badge">
          <Paperclip /> {block.path}
        </span>
      );
    case 'tool_call':
      return <p className="plain mono">{`${block.name} ${json(block.arguments)}`}</p>;
    default:
      return <p className={block.type === 'text' ? 'plain' : 'plain muted'}>{block.text}</p>;
  }
}
