import { z } from 'zod';
import type { JsonObject } from '../../lib/json.js';
import type { AgentDefinition } from '../../protocol/agents.js';
import { type Outcome, type ResultBlock, text } from '../../protocol/content.js';
import { faultOf } from '../../protocol/errors.js';
import type { Effect, PromptLayer, ToolSpec } from '../../protocol/events.js';
import type { SessionState } from '../state.js';
import type { Sandbox, SandboxKind } from './sandbox.js';

/** The session, as a capability sees it. */
export interface Scope {
  tenant: string;
  session: string;
  state: SessionState;
  agent: AgentDefinition;
  sandboxKind: SandboxKind;
  signal: AbortSignal;
  /** Starts the sandbox if it is not warm. */
  sandbox(): Promise<Sandbox>;
}

export interface CallScope extends Scope {
  callId: string;
  /** Live output for the session's readers. */
  report(delta: string): void;
}

export interface ToolResult {
  outcome: Outcome;
  content: ResultBlock[];
  /** The call left processes running in the sandbox. */
  background?: boolean;
}

export interface Tool {
  spec: ToolSpec;
  /** What is wrong with these arguments, if anything. */
  check(args: JsonObject): string | undefined;
  run(args: JsonObject, scope: CallScope): Promise<ToolResult>;
}

/** What a capability adds to a session. The core knows capabilities by this interface alone. */
export interface Capability {
  /** Asked before each turn. An answer that differs from the last is logged, and costs the prompt cache. */
  tools?(scope: Scope): Tool[] | Promise<Tool[]>;
  prompt?(scope: Scope): PromptLayer[] | Promise<PromptLayer[]>;
}

export function defineTool<T extends z.ZodObject>(tool: {
  name: string;
  description: string;
  effect: Effect;
  parameters: T;
  run(args: z.output<T>, scope: CallScope): Promise<ToolResult>;
}): Tool {
  const { $schema: _, ...parameters } = z.toJSONSchema(tool.parameters, { io: 'input' });
  // Models often write null for an argument that they mean to leave out.
  const given = (args: JsonObject): JsonObject =>
    Object.fromEntries(Object.entries(args).filter(([, v]) => v !== null));
  return {
    spec: { name: tool.name, description: tool.description, parameters, effect: tool.effect },
    check(args) {
      const { error } = tool.parameters.safeParse(given(args));
      return error && faultOf(error).message;
    },
    run: (args, scope) => tool.run(tool.parameters.parse(given(args)), scope),
  };
}

export function ok(message: string): ToolResult {
  return { outcome: 'ok', content: [text(message)] };
}

export function failed(message: string): ToolResult {
  return { outcome: 'error', content: [text(message)] };
}
