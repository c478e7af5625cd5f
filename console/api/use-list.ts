import { keepPreviousData, type UseInfiniteQueryResult, useInfiniteQuery } from '@tanstack/react-query';
import type { Query } from '../../src/client/transport.js';
import type { Page } from '../../src/protocol/common.js';
import { useApi } from './client.js';

const REFRESH_MS = 4000;

export type List<T> = UseInfiniteQueryResult<T[]>;

/** The pages of a list that have been asked for. Any change made in any tab of the console refreshes it; `live` also polls. With `keepsOld`, a new query shows the last one's items until it has its own. */
export function useList<T>(
  route: string,
  query: Query = {},
  { live = false, keepsOld = false, enabled = true } = {},
): List<T> {
  const { http } = useApi();
  return useInfiniteQuery({
    queryKey: ['list', route, query],
    queryFn: ({ pageParam, signal }) =>
      http.json<Page<T>>('GET', route, { query: { ...query, cursor: pageParam }, signal }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next_cursor,
    select: ({ pages }) => pages.flatMap((page) => page.data),
    placeholderData: keepsOld ? keepPreviousData : undefined,
    refetchInterval: live && REFRESH_MS,
    enabled,
  });
}
