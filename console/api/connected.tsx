import { MutationCache, QueryCache, QueryClient, QueryClientProvider } from '@tanstack/react-query';
import { type ReactNode, useEffect, useState } from 'react';
import { RepriseError } from '../../src/client/index.js';
import { PATH_PREFIX } from '../lib/path-prefix.js';
import { ApiContext, connect } from './client.js';

/** Each tab tells the others of a change that it has made. */
const otherTabs = new BroadcastChannel(`${PATH_PREFIX}/changes`);

interface Props {
  apiKey: string;
  onRefused(reason: string): void;
  children: ReactNode;
}

/** A client and a cache for one key. Give it that key as its React key too, so that no two keys share a cache. */
export function Connected({ apiKey, onRefused, children }: Props): ReactNode {
  const [api] = useState(() => connect(apiKey));
  const [cache] = useState(() => {
    const onError = (error: Error, isOfRights = false): void => {
      if (!(error instanceof RepriseError)) return;
      if (error.code === 'unauthorized') onRefused(error.message);
      // Their role may have changed.
      if (error.code === 'forbidden' && !isOfRights) void client.invalidateQueries({ queryKey: ['me'] });
    };
    const client: QueryClient = new QueryClient({
      queryCache: new QueryCache({ onError: (error, { queryKey }) => onError(error, queryKey[0] === 'me') }),
      mutationCache: new MutationCache({
        onError: (error) => onError(error),
        onSuccess() {
          refreshLists(client);
          otherTabs.postMessage(null);
        },
      }),
      // The SDK retries, and a server on loopback is there even when the browser is offline.
      defaultOptions: { queries: { retry: false, networkMode: 'always' }, mutations: { networkMode: 'always' } },
    });
    return client;
  });
  useEffect(() => {
    const refresh = (): void => refreshLists(cache);
    otherTabs.addEventListener('message', refresh);
    return () => otherTabs.removeEventListener('message', refresh);
  }, [cache]);
  return (
    <ApiContext value={api}>
      <QueryClientProvider client={cache}>{children}</QueryClientProvider>
    </ApiContext>
  );
}

function refreshLists(cache: QueryClient): void {
  void cache.invalidateQueries({ queryKey: ['list'] });
}
