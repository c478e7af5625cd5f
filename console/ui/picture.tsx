import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useEffect, useState } from 'react';
import { path } from '../../src/client/transport.js';
import type { ImageBlock, ImageType } from '../../src/protocol/content.js';
import { useApi } from '../api/client.js';
import { Loaded } from './states.js';

/** Raster types only: an SVG opened in a tab of its own would be a page. */
export function Picture({ bytes, type, alt }: { bytes: Uint8Array; type: ImageType; alt: string }): ReactNode {
  const [url, setUrl] = useState<string>();
  useEffect(() => {
    const made = URL.createObjectURL(new Blob([bytes as BlobPart], { type }));
    setUrl(made);
    return () => URL.revokeObjectURL(made);
  }, [bytes, type]);
  return url && <img className="picture" src={url} alt={alt} />;
}

export function BlobPicture({ session, block }: { session: string; block: ImageBlock }): ReactNode {
  const { http } = useApi();
  const route = path`/sessions/${session}/blobs/${block.blob_id}`;
  const query = useQuery({
    queryKey: [route],
    queryFn: ({ signal }) => http.bytes('GET', route, { signal }),
    staleTime: Infinity,
    gcTime: 30_000,
  });
  return (
    <Loaded<Uint8Array> query={query}>
      {(bytes) => <Picture bytes={bytes} type={block.media_type} alt="In the conversation" />}
    </Loaded>
  );
}
