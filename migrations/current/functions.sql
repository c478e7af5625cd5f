-- Today's SQL functions. This file is applied, whole, together with the newest migration. To change a function, edit it
-- here and add a migration, even one that holds only a comment. Keep its arguments and its result as they are, since the
-- release before calls it during a rolling upgrade.

-- A process names its newest migration whenever it takes work. A breaking migration locks the table that this reads. It
-- is volatile so that, having waited for that lock, it sees the new row. Its callers turn scans off, and the cost that
-- this one would then be given makes PostgreSQL's JIT compile it at every call.
create or replace function require_schema(known text) returns boolean
language plpgsql volatile set enable_seqscan = on as $$
begin
  if exists (select from migrations where breaking and name > known collate "C") then
    raise exception 'a newer Reprise has changed this database, so this process takes no more work' using errcode = 'RP001';
  end if;
  return true;
end $$;

-- What a worker needs of a tenant at each lease. src/log/tenants.ts reads it.
create or replace function tenant_profile(tenant text) returns text
language plpgsql stable as $$
begin
  return (select format('[%s,%s,%s]', coalesce(settings, '{}'), coalesce(limits, '{}'),
    exists (select from providers where tenant_id = tenant)::text) from tenants where id = tenant);
end $$;

-- A page of a log. The planner takes any session for a short one, and would sort all the rest of a long one for each
-- page. The text of a row past the byte budget is not fetched; the row itself shows that there is more.
create or replace function page_events(tenant text, session text, after int, through int, run text, deltas boolean, most int, bytes int)
returns table (seq int, type text, run_id text, at text, data text)
language plpgsql stable set enable_sort = off set plan_cache_mode = force_generic_plan as $$
begin
  perform from sessions s where s.id = session and s.tenant_id = tenant;
  if not found then
    return;
  end if;
  return query
    with wanted as not materialized (
      select * from events e
      where e.session_id = session and e.seq > after and e.seq <= through and (run is null or e.run_id = run))
    select p.seq, p.type, p.run_id, to_char(p.at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'),
      case when sum(octet_length(p.data)) over (rows unbounded preceding) - octet_length(p.data) < bytes then p.data end
    from (
      (select * from wanted w where deltas order by w.seq limit most)
      union all
      (select * from wanted w where not deltas and not w.delta order by w.seq limit most)) p;
end $$;

-- What an event counts for against `storage_bytes`: its data, its row and its index entries. `eventBytes` is the same.
create or replace function event_bytes(data text) returns int
language sql immutable as $$ select octet_length(data) + 200 $$;

-- Applies the changes that events make to `runs` and `actions`. src/log/projection.ts derives them.
create or replace function project_runs(tenant text, session text, base int, changes jsonb) returns void
language plpgsql as $$
declare
  c record;
begin
  for c in select * from jsonb_to_recordset(changes) as c (
    id text, n int, at timestamptz, op text, status text, call_id text, kind text, stop_reason text, model text, metadata text,
    name text, value float8, comment text)
  loop
    if c.op in ('queue', 'interrupt') then
      -- An input that steers names a run that is there already.
      insert into runs (session_id, id, tenant_id, seq, rank, status, created_at, agent_id, agent_name, agent_version, "user", metadata)
      select session, c.id, tenant, base + c.n, (base + c.n) * case c.op when 'queue' then 1 else -1 end, 'queued', c.at,
        x.agent_id, x.agent_name, x.agent_version, x."user", c.metadata
      from sessions x where x.id = session
      on conflict do nothing;
    elsif c.op = 'score' then
      insert into scores (session_id, run_id, name, author, tenant_id, value, comment, created_at, run_at)
      select session, c.id, c.name, 'grader', tenant, c.value, c.comment, c.at, r.created_at
      from runs r where r.session_id = session and r.id = c.id
      on conflict (session_id, run_id, name, author)
      do update set value = excluded.value, comment = excluded.comment, created_at = excluded.created_at;
    elsif c.op in ('ask', 'answer') then
      insert into actions (session_id, call_id, kind, tenant_id, run_id, seq, open)
      values (session, c.call_id, c.kind, tenant, c.id, base + c.n, c.op = 'ask')
      on conflict (session_id, call_id, kind) do update set open = excluded.open;
      update runs set status = case when exists (select from actions a where a.session_id = session and a.open)
        then 'waiting' else 'running' end
      where session_id = session and id = c.id and end_seq is null;
    else
      update runs set
        status = case c.op when 'start' then 'running' else coalesce(c.status, status) end,
        cancelling = cancelling or c.op = 'cancel',
        admitted = admitted or (c.op = 'start' and (select parent_id is null from sessions x where x.id = session)),
        started_at = case c.op when 'start' then c.at else started_at end,
        ended_at = case c.op when 'end' then c.at else ended_at end,
        stop_reason = coalesce(c.stop_reason, stop_reason),
        model = coalesce(c.model, model),
        indexed = indexed and c.op <> 'end',
        end_seq = case c.op when 'end' then base + c.n else end_seq end
      where session_id = session and id = c.id;
    end if;
  end loop;
end $$;

-- Appends to many sessions in one statement, and answers with one row for each write. src/log/append.ts has the
-- shapes. A session's counter is read, checked against the writer's lease and moved under its row lock, so seq is
-- commit order. A locked row is skipped and not waited for: it can neither delay the others nor deadlock.
create or replace function append_events(writes jsonb, lines text, event_version int, known_schema text)
returns table (outcome text, head int, claimed int, detail text)
language plpgsql set enable_seqscan = off as $$
declare
  w record;
  s record;
  news record;
  is_misled boolean;
  this_timeline int := nullif(current_setting('reprise.timeline', true), '');
  ids text[] := '{}';
  owners text[] := '{}';
  bases int[] := '{}';
  times timestamptz[] := '{}';
begin
  perform require_schema(known_schema);
  for w in select * from jsonb_to_recordset(writes) as w (
    tenant text, session text, count int, expect int, wake boolean, at timestamptz, epoch int, write int, ms int,
    claim_ms int, release boolean, progress boolean, runs jsonb, charges jsonb, blobs jsonb,
    expect_run text, key text, fingerprint text, preview text, labels jsonb, bytes bigint, profile text, timeline int)
  loop
    -- A write that was planned on a guess of what the one before it would claim. The results are still that one's.
    is_misled := w.profile is not null and (w.session, w.epoch, w.profile, w.timeline)
      is distinct from (ids[cardinality(ids)], claimed, detail, this_timeline);
    select x.last_seq, x.epoch, x.writes, x.agent_name, x.agent_version, x.lineage, x.replay_of is null as is_live,
      case when x.replay_of is null then x."user" end as "user",
      x.lease_until is null and x.crashes = 0 as free into s from sessions x
    where x.id = w.session and x.tenant_id = w.tenant for no key update skip locked;

    head := s.last_seq;
    claimed := null;
    outcome := null;
    detail := null;
    if not found then
      perform from sessions x where x.id = w.session and x.tenant_id = w.tenant;
      outcome := case when found then 'locked' else 'missing' end;
    end if;
    -- Like a row, a key that a transaction has taken is not waited for.
    if w.key is not null then
      if not pg_try_advisory_xact_lock(hashtextextended(w.tenant || ' ' || w.key, 0)) then
        outcome := 'locked';
      else
        select json_build_object('fingerprint', k.fingerprint, 'result', k.result) into detail
        from idempotency_keys k where k.owner = w.tenant and k.key = w.key;
        outcome := case when found then 'known' else outcome end;
      end if;
    end if;
    if w.expect_run is not null and outcome is null then
      if w.expect_run <> coalesce((
        select concat_ws(' ', r.id, (r.status = 'queued')::text, r.cancelling::text) from runs r
        where r.session_id = w.session and r.end_seq is null order by r.cancelling, r.status = 'queued', r.rank limit 1), '')
      then
        outcome := 'behind';
      end if;
    end if;

    if outcome is not null then
      null;
    -- A gap in a worker's numbers is a write that a failover has lost.
    elsif is_misled or w.epoch <> s.epoch or w.write > s.writes + 1 then
      outcome := 'fenced';
    elsif w.write <= s.writes then
      outcome := 'repeated';
    elsif w.expect <> s.last_seq then
      outcome := 'behind';
    elsif w.epoch is not null and w.blobs is not null and exists (
      -- A failover may have lost what the worker had stored for this write.
      select from jsonb_array_elements_text(w.blobs) named
      where not exists (select from blobs b where b.tenant_id = w.tenant and b.id = named offset 0))
    then
      outcome := 'fenced';
    else
      outcome := 'ok';
      head := s.last_seq + w.count;
      if w.claim_ms is not null and s.free then
        claimed := s.epoch + 1;
        detail := tenant_profile(w.tenant);
        w.write := 0;
        w.ms := w.claim_ms;
      end if;
      update sessions x set
        last_seq = head,
        bytes = x.bytes + coalesce(w.bytes, 0),
        -- A failover has come since the last append, and readers may have seen other events with the seqs from here on.
        branches = case when this_timeline = 1 then null
          when x.timeline <> this_timeline then coalesce(x.branches, '[]') || jsonb_build_array(jsonb_build_array(s.last_seq, this_timeline))
          else x.branches end,
        timeline = coalesce(this_timeline, x.timeline),
        -- Only at changes of a run, since a change to an indexed column costs an entry in every index.
        updated_at = case when w.runs is null then x.updated_at else greatest(x.updated_at, w.at) end,
        preview = coalesce(x.preview, w.preview),
        epoch = coalesce(claimed, x.epoch),
        holder = case when claimed is null then x.holder else current_setting('reprise.process', true) end,
        parked = x.parked and claimed is null,
        writes = coalesce(w.write, x.writes),
        lease_until = case when w.release then null else coalesce(now() + w.ms * interval '1 millisecond', x.lease_until) end,
        wake_at = case when w.release then null
          when w.wake then least(x.wake_at, date_trunc('milliseconds', now())) else x.wake_at end,
        crashes = case when w.progress or w.release then 0 else x.crashes end
      where x.id = w.session;
      if w.runs is not null then
        perform project_runs(w.tenant, w.session, s.last_seq, w.runs);
      end if;
      if w.key is not null then
        insert into idempotency_keys (owner, key, fingerprint, result)
        select w.tenant, w.key, w.fingerprint, concat_ws(' ', w.session, c.id, s.last_seq + c.n)
        from jsonb_to_recordset(w.runs) as c (id text, n int, op text) where c.op in ('queue', 'interrupt');
      end if;
      if w.charges is not null then
        insert into usage (at, tenant_id, session_id, agent, agent_version, labels, "user", lineage, run_id, model,
          input_tokens, output_tokens, cached_input_tokens, cache_write_tokens, cost_usd, tool_ms, unpriced_tokens, estimated)
        select w.at, w.tenant, w.session, s.agent_name, s.agent_version, case when s.is_live then w.labels end, s."user", s.lineage, c.run_id, c.model,
          c.input_tokens, c.output_tokens, c.cached_input_tokens, c.cache_write_tokens, c.cost_usd, c.tool_ms,
          coalesce(c.unpriced_tokens, 0), coalesce(c.estimated, false)
        from jsonb_to_recordset(w.charges) as c (
          run_id text, model text, input_tokens bigint, output_tokens bigint, cached_input_tokens bigint,
          cache_write_tokens bigint, cost_usd numeric, tool_ms bigint, unpriced_tokens bigint, estimated boolean);
      end if;
      if w.blobs is not null then
        insert into blob_owners (owner_id, blob_id, tenant_id, seq)
        select w.session, id, w.tenant, s.last_seq + 1 from jsonb_array_elements_text(w.blobs) id
        on conflict do nothing;
      end if;
    end if;

    ids := ids || w.session;
    owners := owners || case when s.is_live then w.tenant end;
    bases := bases || case when outcome = 'ok' then s.last_seq end;
    times := times || w.at;
    return next;
  end loop;

  -- A line is: the write's number, the event's number in it, type, run, whether it is a delta, data.
  with appended as (
    insert into events (session_id, seq, at, version, type, run_id, delta, data)
    select ids[f[1]::int], bases[f[1]::int] + f[2]::int, times[f[1]::int], event_version,
      f[3], nullif(f[4], ''), f[5]::boolean, f[6]
    from (select string_to_array(line, E'\t') as f from string_to_table(lines, E'\n') line offset 0) parsed
    where bases[f[1]::int] is not null
    returning session_id, seq, type, delta)
  select array_agg(owners[array_position(ids, a.session_id)]) as tenants, array_agg(a.session_id) as sessions,
    array_agg(a.seq) as seqs, array_agg(a.type) as types into news
  from appended a where not a.delta;
  if news.seqs is not null then
    perform after_append(news.tenants, news.sessions, news.seqs, news.types);
  end if;
end $$;

-- The usual write of a stream, one delta from the lease's holder, for many sessions at once. It answers for those that
-- went in, and append_events deals with the rest. A line is: session, epoch, write, lease in ms, time, type, run, data,
-- tenant.
create or replace function append_deltas(lines text, event_version int, known_schema text)
returns table (line int, head int)
language plpgsql set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
set plan_cache_mode = force_generic_plan as $$
begin
  perform require_schema(known_schema);
  return query
  with held as materialized (
    select w.n, w.f
    from (select t.n, string_to_array(t.text, E'\t') as f from string_to_table(lines, E'\n') with ordinality t (text, n) offset 0) w,
      lateral (select from sessions x where x.id = f[1] and x.tenant_id = f[9] and x.epoch = f[2]::int and x.writes = f[3]::int - 1
        and (x.timeline::text <> current_setting('reprise.timeline', true)) is not true
        for no key update skip locked) locked),
  moved as (
    update sessions x
    set last_seq = x.last_seq + 1, bytes = x.bytes + event_bytes(f[8]), writes = f[3]::int,
      lease_until = now() + f[4]::int * interval '1 millisecond'
    from held where x.id = f[1]
    returning n, f, x.last_seq),
  appended as (
    insert into events (session_id, seq, at, version, type, run_id, delta, data)
    select f[1], last_seq, f[5]::timestamptz, event_version, f[6], nullif(f[7], ''), true, f[8] from moved)
  select n::int, last_seq from moved;
end $$;

-- What the features owe for events, in the statement that appends them. The tenant is null for a replay, of which
-- nobody is told. Webhooks: a delivery, and its task, for each that asks for the event and its agent.
create or replace function after_append(tenants text[], sessions text[], seqs int[], types text[]) returns void
language plpgsql set plan_cache_mode = force_generic_plan as $$
begin
  with owed as (
    select 'dlv_' || to_hex((extract(epoch from clock_timestamp()) * 1e6)::bigint) || left(md5(random()::text), 13) as id,
      h.id as webhook_id, h.tenant_id, a.session_id, a.seq, a.type, date_trunc('milliseconds', now()) as at
    from unnest(tenants, sessions, seqs, types) a (tenant_id, session_id, seq, type)
      join webhooks h on h.tenant_id = a.tenant_id and a.type = any (h.events)
    where h.agents is null or (select h.agents && array[s.agent_name, s.agent_id] from sessions s where s.id = a.session_id)),
  listed as (
    insert into deliveries (id, webhook_id, session_id, seq, type, next_attempt_at)
    select id, webhook_id, session_id, seq, type, at from owed)
  insert into tasks (kind, id, tenant_id, lane, run_at) select 'delivery', id, tenant_id, 'delivery ' || webhook_id, at from owed;

  -- Triggers: a reply, and its task, when a run of a thread's session ends or waits.
  if types && array['agent_end', 'action_required'] then
    with owed as (
      select 'rpl_' || to_hex((extract(epoch from clock_timestamp()) * 1e6)::bigint) || left(md5(random()::text), 13) as id,
        t.trigger_id, t.lane, a.tenant_id, a.session_id, a.seq, date_trunc('milliseconds', now()) as at
      from unnest(tenants, sessions, seqs, types) a (tenant_id, session_id, seq, type)
        join trigger_threads t on t.session_id = a.session_id
      where a.type in ('agent_end', 'action_required')),
    listed as (
      insert into trigger_replies (id, trigger_id, session_id, seq, next_attempt_at)
      select id, trigger_id, session_id, seq, at from owed)
    insert into tasks (kind, id, tenant_id, lane, run_at) select 'trigger_reply', id, tenant_id, 'trigger_reply ' || lane, at from owed;
  end if;
end $$;
