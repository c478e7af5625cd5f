import { expect, test } from 'vitest';
import { blobIdOf } from '../../src/core/ports/blobs.js';
import { useWorld } from '../support/world.js';

const w = useWorld({ role: 'api' });

test('a cached blob holds no more memory than the cache counts, whether it was written or read', async () => {
  const { store: reader } = await w.node('api');
  for (const size of [10, 5000, 300_000]) {
    const bytes = Buffer.alloc(1 << 20, `${size}`).subarray(7, 7 + size);
    const id = blobIdOf(bytes);
    await w.service.store.blobs.of(w.api.tenant).put(id, bytes);
    for (const store of [w.service.store, reader]) {
      const cached = await store.blobs.of(w.api.tenant).get(id);
      expect([cached.equals(bytes), cached.buffer.byteLength]).toEqual([true, size]);
    }
  }
});
