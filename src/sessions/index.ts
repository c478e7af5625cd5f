// Sessions, with their runs, actions and files. A door is given a `Caller`, which has the session service.
// The functions take a `Context`, which no door has: they are for what Reprise does by itself, such as a subagent.
// Other folders import only this file.

import { feature as actions } from './actions/index.js';
import { feature as exchanges } from './exchanges/index.js';
import { feature as files } from './files/index.js';
import { feature as sessions } from './lifecycle/index.js';
import { feature as approvalLinks } from './links/index.js';
import { feature as previews } from './previews/index.js';
import { feature as records } from './records/index.js';
import { feature as retention } from './retention/index.js';
import { feature as runs } from './runs/index.js';
import { feature as transfer } from './transfer/index.js';
import { feature as users } from './users/index.js';
import { feature as volumes } from './volumes/index.js';

export { resolveAction } from './actions/answers.js';
export type { ExchangePlace, Previous } from './exchanges/exchanges.js';
export type { Part, Said } from './exchanges/history.js';
export { bounded } from './files/bounded.js';
export { addEntry, forEachEntry } from './files/read-tar.js';
export { deleteSession } from './lifecycle/deletion.js';
export { originIn } from './lifecycle/forks.js';
export {
  formerUsersOf,
  getSession,
  requireWithinReach,
  stateOf,
  storeFiles,
  updateSession,
} from './lifecycle/sessions.js';
export { approvalLinkTo, type LinkedApproval, openApprovalLink } from './links/links.js';
export { labelIn, type OpenPreview, openPreview, RECHECK_MS } from './previews/access.js';
export { connectToService, type ServiceConnection, ServiceFailed } from './previews/connect.js';
export { findInSite } from './previews/site.js';
export type { Kept, RecordQuery, Records } from './records/records.js';
export { cancelRun } from './runs/cancel.js';
export { storeInput, withDistinctPaths } from './runs/input.js';
export { refusalNow } from './runs/permit.js';
export { getRun } from './runs/runs.js';
export { prepareRun, type RunInput, type RunTarget, type Started, startRun } from './runs/start.js';
export { settledRun } from './runs/streams.js';
export type { Waiting } from './runs/watch.js';
export { type Caller, callerOf, defineRoute } from './service/caller.js';
export type { RunHandle } from './service/run-handle.js';
export type { AlongWith, SessionHandle } from './service/session-handle.js';
export type { Sessions } from './service/sessions.js';
export { answerIdOf, type PageMessage } from './threads/placement.js';
export type { Sent, Taken } from './threads/send.js';
export type { Thread } from './threads/thread.js';

export const features = {
  volumes,
  sessions,
  runs,
  actions,
  approvalLinks,
  files,
  previews,
  transfer,
  retention,
  exchanges,
  records,
  users,
};
