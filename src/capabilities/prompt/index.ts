import type { Capability } from '../../core/ports/capability.js';

const DEFAULT_IDENTITY =
  'You are a capable assistant. Use your tools where they help, check your work, and say plainly what you did.';

/** Who the agent is. */
export const identity: Capability = {
  prompt: ({ agent }) => [
    { name: 'identity', text: agent.instructions?.trim() ? agent.instructions : DEFAULT_IDENTITY },
  ],
};
