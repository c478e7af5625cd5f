import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: { include: ['test/live/*.live.ts'], testTimeout: 900_000, hookTimeout: 120_000, reporters: 'verbose' },
});
