import { budgetsOf, isSpent } from '../core/limits.js';
import type { RunState } from '../core/state.js';
import type { Hold } from './hold.js';
import { patiently } from './patience.js';

/** Whether a budget that this run shares with other sessions is spent. Only the ledger knows that. */
export async function isOverBudget({ journal, store, platform, tenant }: Hold, run: RunState): Promise<boolean> {
  const { state, lease } = journal;
  const limits = await tenant.limits();
  const isShared = state.parent || run.children.length > 0;
  // What the last call cost must be in the ledger first.
  if (isShared || typeof (limits.monthly_cost_usd ?? limits.user_monthly_cost_usd) === 'number') await journal.flush();
  if (await patiently(() => platform.quotas.spentLimit(lease.tenant, state.fields.user, limits), journal.lost))
    return true;
  if (!isShared) return false;
  for (const budget of budgetsOf(state, lease.session, run)) {
    const shared = await patiently(() => store.runs.get(lease.tenant, budget.session_id, budget.run_id), journal.lost);
    if (shared && !shared.ended_at && isSpent(budget, shared.usage)) return true;
  }
  return false;
}
