import type { Scope, ToolResult } from '../../core/ports/capability.js';
import type { ChildState } from '../../core/state.js';
import { merge } from '../../core/workspace/merge.js';
import { WorkspaceFull } from '../../core/workspace/tree.js';
import { notice, text } from '../../protocol/content.js';
import { draft } from '../../protocol/events.js';

const MAX_NAMED = 50;

/** What a subagent that has ended hands back: its last text, and its files merged into its parent's. */
export async function resultOf({ base, end, session_id }: ChildState, { blobs, state }: Scope): Promise<ToolResult> {
  const { status, stop_reason, error, output_text = '', checkpoint: theirs = base } = end ?? {};
  const unfinished =
    status === 'completed' ? [] : [notice(`[The subagent did not finish: ${error?.message ?? stop_reason}]`)];
  const result: ToolResult = {
    outcome: status === 'completed' ? 'ok' : stop_reason === 'blocked' ? 'denied' : 'error',
    content: [text(output_text), ...unfinished],
  };
  try {
    const { checkpoint, blobs: packs, conflicts } = await merge(blobs, base, state.checkpoint, theirs);
    const named =
      conflicts.slice(0, MAX_NAMED).join(', ') +
      (conflicts.length > MAX_NAMED ? ` and ${conflicts.length - MAX_NAMED} more` : '');
    if (named)
      result.content.push(
        notice(
          `[These had changed here too, so they stay as they were here: ${named}. The subagent's versions are in its session, ${session_id}.]`,
        ),
      );
    const events =
      checkpoint === state.checkpoint ? [] : [draft('workspace_changed', state.active?.id ?? null, { checkpoint })];
    return { ...result, events, blobs: packs };
  } catch (fault) {
    if (!(fault instanceof WorkspaceFull)) throw fault;
    return { outcome: 'error', content: [...result.content, notice(`[Its files were not merged. ${fault.message}]`)] };
  }
}
