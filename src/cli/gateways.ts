import type { Gateway } from '../api/types.js';

/** The other protocols that are served over HTTP. */
export const GATEWAYS: Gateway[] = [];
