import { budgetsOf, isSpent } from '../core/limits.js';
import type { RunState } from '../core/state.js';
import type { Hold } from './hold.js';
import { patiently } from './patience.js';

/** Whether a budget that this run shares with other sessions is spent. Only the ledger knows that. */
export async function isOverBudget({ journal, store }: Hold, run: RunState): Promise<boolean> {
  const { state, lease } = journal;
  if (!state.parent && run.children.length === 0) return false;
  for (const budget of budgetsOf(state, lease.session, run)) {
    const shared = await patiently(() => store.runs.get(lease.tenant, budget.session_id, budget.run_id), journal.lost);
    if (shared && !shared.ended_at && isSpent(budget, shared.usage)) return true;
  }
  return false;
}
