import { and, count, desc, eq, inArray, isNotNull, type SQL, sql } from 'drizzle-orm';
import { rowsOf } from '../../infra/postgres/database.js';
import { clip, untagged } from '../../lib/text.js';
import { filterFor } from '../../lib/words.js';
import { ofSessionWithin } from '../../log/session-filters.js';
import { runs, scores } from '../../log/tables.js';
import type { Context } from '../../platform/services.js';
import type { Page } from '../../protocol/common.js';
import { countWithin, metadataFiltersIn, pageOf } from '../../protocol/common.js';
import { findAgent, rolloutOf } from '../../tenancy/index.js';
import { catchUp, termOf, textsIn } from './indexer.js';
import { newestMatching, OPEN, type Place, scoreNamed, within } from './matching.js';
import type { FoundRun, Period, RunQuery, VersionStats } from './schema.js';
import { runIndex } from './tables.js';

const INPUT_CHARACTERS = 2000;
const COMMENT_CHARACTERS = 500;

export async function findRuns(context: Context, query: RunQuery): Promise<Page<FoundRun>> {
  const { store, tenant } = context;
  const { limit: most, user, status, stop_reason, model, tool } = query;
  const { words, pairs } = filterFor(query.query ?? '');
  if (query.query?.trim() && words.length === 0) return { data: [], next_cursor: null };
  const [named, version = query.version] = query.agent?.split('@') ?? [];
  const agent = named && ((await findAgent(context, named))?.id ?? named);
  const isOpen = OPEN.includes(status);
  const properties = [
    ...Object.entries({ agent, version, user, stop_reason, model, tool, status: isOpen ? undefined : status }),
    ...metadataFiltersIn(query).map(([key, value]) => [`metadata.${key}`, value]),
  ];
  const terms = properties.flatMap(([name, value]) => (value === undefined ? [] : termOf(`${name}`, value)));
  await catchUp(context);
  const matching = await newestMatching(context, query, { terms, words, pairs });
  const event = (seq: SQL, value: SQL): SQL =>
    sql`(select ${value} from events e where e.session_id = runs.session_id and e.seq = ${seq})`;
  const rows = await store.db
    .select({
      session_id: runs.session_id,
      run_id: runs.id,
      user: runs.user,
      agent: { id: runs.agent_id, name: runs.agent_name, version: runs.agent_version },
      input: event(sql`runs.seq`, sql`left(e.data, ${3 * INPUT_CHARACTERS})`).mapWith(String),
      bytes: event(sql`runs.end_seq`, sql`octet_length(e.data)`).mapWith(Number),
      created_at: runs.created_at,
    })
    .from(runs)
    .where(sql`(runs.session_id, runs.id) in (${listed(matching)})`)
    .orderBy(desc(runs.created_at), desc(runs.id));
  const limit = Math.min(most, countWithin(rows.map(({ bytes }) => bytes + INPUT_CHARACTERS)));
  const page = pageOf(rows, limit, (row) => `${+row.created_at}-${row.run_id}`);
  const whole = new Map((await store.runs.some(tenant, page.data)).map((run) => [run.session_id + run.id, run]));
  const [comments, replays] = [
    await commentsOn(context, page.data, scoreNamed(query)),
    await replayCounts(context, page.data),
  ];
  const data = page.data.flatMap(({ session_id, run_id, user, agent, input }) => {
    const run = whole.get(session_id + run_id);
    const said = textsIn(input, 'text').join('');
    // A trigger gives the model its message in tags, after the thread's background.
    const input_text = clip(
      run?.metadata.delivery_id ? untagged('message', said) : said,
      INPUT_CHARACTERS,
    ).toWellFormed();
    const more = {
      comment: comments.get(session_id + run_id) ?? null,
      replays: replays.get(run_id) ?? 0,
    };
    return run ? { ...run, ...more, user, agent: agent ?? { id: null, name: null, version: null }, input_text } : [];
  });
  return { ...page, data };
}

function listed(places: Place[]): SQL {
  const [sessions, ids] = [places.map(({ session_id }) => session_id), places.map(({ run_id }) => run_id)];
  return sql`select * from unnest(${sql.param(sessions)}::text[], ${sql.param(ids)}::text[])`;
}

/** By session and run. */
async function commentsOn(
  { store }: Context,
  found: Place[],
  isTheScore = eq(scores.name, 'feedback'),
): Promise<Map<string, string>> {
  const isOfOne = sql`(session_id, run_id) in (${listed(found)})`;
  const rows = await store.db
    .selectDistinctOn([scores.session_id, scores.run_id])
    .from(scores)
    .where(and(isOfOne, isTheScore, isNotNull(scores.comment)))
    .orderBy(scores.session_id, scores.run_id, desc(scores.created_at));
  return new Map(
    rows.map(({ session_id, run_id, comment }) => [session_id + run_id, clip(comment ?? '', COMMENT_CHARACTERS)]),
  );
}

/** By run. */
async function replayCounts(
  { store, tenant, principal }: Context,
  found: Place[],
): Promise<Map<string | null, number>> {
  const { original_id, tenant_id, session_id } = runIndex;
  const ids = found.map(({ run_id }) => run_id);
  const rows = await store.db
    .select({ original_id, replays: count() })
    .from(runIndex)
    .where(and(inArray(original_id, ids), eq(tenant_id, tenant), ofSessionWithin(principal, session_id)))
    .groupBy(original_id);
  return new Map(rows.map((row) => [row.original_id, row.replays]));
}

/** Of each version that has runs or is being rolled out, the newest first. */
export async function statsOf(context: Context, agent: string, period: Period): Promise<VersionStats[]> {
  await catchUp(context);
  const counted = await rowsOf<Omit<VersionStats, 'weight'>>(
    context.store.db,
    sql`with mine as (
        select run_index.*, runs.status, extract(epoch from runs.ended_at - runs.started_at) * 1000 as ms
        from run_index join runs on (runs.session_id, runs.id) = (run_index.session_id, run_index.run_id)
        where ${and(eq(runIndex.agent_id, agent), within(period))}),
      statuses as (select agent_version, status, count(*) as runs from mine group by 1, 2),
      means as (select agent_version, name, json_build_object('mean', avg(value), 'runs', count(*)) as figures from (
        select m.agent_version, s.name, avg(s.value) as value from mine m join scores s using (session_id, run_id)
        where s.value is not null group by m.agent_version, s.name, m.session_id, m.run_id) of_runs group by 1, 2)
      select agent_version as version, count(*)::int as runs, round(sum(cost_usd)::numeric, 12)::float8 as cost_usd,
        round(avg(ms))::float8 as mean_duration_ms,
        (select json_object_agg(status, runs) from statuses s where s.agent_version = mine.agent_version) as statuses,
        coalesce((select json_object_agg(name, figures) from means s where s.agent_version = mine.agent_version), '{}') as scores
      from mine group by agent_version order by agent_version desc limit 1000`,
  );
  const { versions = [] } = (await rolloutOf(context.store.db, agent)) ?? {};
  const none = { runs: 0, statuses: {}, scores: {}, cost_usd: 0, mean_duration_ms: null };
  return [...new Set([...counted, ...versions].map(({ version }) => version))]
    .sort((a, b) => b - a)
    .map((version) => ({
      ...(counted.find((each) => each.version === version) ?? { version, ...none }),
      weight: versions.find((each) => each.version === version)?.weight ?? null,
    }));
}
