import type { AgentDefinition } from '../protocol/agents.js';
import type { Usage } from '../protocol/common.js';
import type { InputBlock, Message, ToolCall } from '../protocol/content.js';
import type { DataOf, ModelFailure, PromptLayer, Replay, SessionFields, Stop, ToolSpec } from '../protocol/events.js';
import type { Checkpoint } from '../protocol/files.js';
import type { RunOverrides } from '../protocol/runs.js';

/** All that follows from a session's log. Plain data. */
export interface SessionState {
  seq: number;
  fields: SessionFields;
  messages: Entry[];
  layers: PromptLayer[];
  tools: ToolSpec[];
  checkpoint: Checkpoint;
  /** The sandbox in which a command left processes running. */
  background: string | null;
  /** A provider refused an image, so none from before this event is sent again. */
  imagesRefusedAt: number;
  active: RunState | null;
  queue: RunState[];
}

/** A message of the conversation. A model's own carries what is needed to hand it back. */
export type Entry = Message & { model?: string; replay?: Replay };

export interface RunState {
  id: string;
  overrides: RunOverrides;
  /** Received, and not yet in the conversation. */
  inputs: PendingInput[];
  cancelRequested: boolean;
  crashes: number;
  usage: Usage;
  turns: number;
  turn: TurnState | null;
  /** How the last message stopped, unless the model has been given something new since. */
  stop: Stop | null;
  outputText: string;
  /** The workspace before the run's first turn, against which its `files` are listed. */
  baseline: Checkpoint;
  /** The fallback models that the run has moved on to, the last being in use. */
  fallbacks: string[];
}

export interface PendingInput {
  id: string;
  content: InputBlock[];
}

export interface TurnState {
  usage: Usage;
  /** The message that is being streamed. */
  message: DataOf<'message_start'> | null;
  /** A failed attempt that has not been acted on. */
  failure: ModelFailure | null;
  retries: number;
  retryAt: number;
  answered: boolean;
  /** The calls that have no result yet, in the model's order. */
  calls: CallState[];
}

export interface CallState {
  call: ToolCall;
  attempts: number;
  /** Started, and no end is in the log. */
  running: boolean;
}

export const EMPTY: SessionState = {
  seq: 0,
  fields: { agent: { id: null, name: null, version: null, definition: {} }, title: null, user: null, metadata: {} },
  messages: [],
  layers: [],
  tools: [],
  checkpoint: null,
  background: null,
  imagesRefusedAt: 0,
  active: null,
  queue: [],
};

/** The session's agent, as the run in progress overrides it. */
export function agentOf(state: SessionState): AgentDefinition {
  const agent = state.fields.agent.definition;
  if (!state.active) return agent;
  const { overrides, fallbacks } = state.active;
  return {
    ...agent,
    model: fallbacks.at(-1) ?? overrides.model ?? agent.model,
    instructions: overrides.instructions ?? agent.instructions,
    settings: { ...agent.settings, ...overrides.settings },
  };
}

/** Whether the call can run again after a crash without taking effect twice. */
export function isRepeatable(state: SessionState, { call }: CallState): boolean {
  const effect = state.tools.find((tool) => tool.name === call.name)?.effect;
  return effect !== undefined && effect !== 'external';
}
