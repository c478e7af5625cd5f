import type { Gateway } from '../api/types.js';
import { openai } from '../gateways/openai/index.js';

/** The other protocols that are served over HTTP. */
export const GATEWAYS: Gateway[] = [openai];
