alter table webhooks add column disabled_at timestamptz(3), add column paused_until timestamptz(3);
alter table usage add column unpriced_tokens bigint not null default 0, add column estimated boolean not null default false;
alter table api_keys add column scopes text[];
-- A search reads only the sketch.
alter table memories drop column embedding;

alter table session_blobs rename to blob_owners;
alter table blob_owners rename column session_id to owner_id;
alter table blob_owners rename constraint session_blobs_session_id_blob_id_pk to blob_owners_owner_id_blob_id_pk;
alter index session_blobs_by_blob rename to blob_owners_by_blob;

create table tasks (
  kind text not null,
  id text not null,
  tenant_id text not null,
  lane text not null,
  run_at timestamptz(3) not null,
  claim text,
  attempts integer not null default 0,
  constraint tasks_kind_id_pk primary key (kind, id)
);
create index tasks_due on tasks (lane, run_at);
insert into tasks (kind, id, tenant_id, lane, run_at)
select 'delivery', d.id, h.tenant_id, 'delivery ' || h.id, d.next_attempt_at
from deliveries d join webhooks h on h.id = d.webhook_id where d.next_attempt_at is not null
union all select 'schedule', id, tenant_id, 'schedule', next_at from schedules where next_at is not null;
drop index deliveries_due, schedules_due;
alter table schedules drop column locked_until;

-- A run of 0.1 gets its session's present agent and user. Data is read by pattern, since json refuses a NUL.
alter table runs
  add column agent_id text, add column agent_name text, add column agent_version integer, add column "user" text,
  add column stop_reason text, add column model text;
update runs r set agent_id = s.agent_id, agent_name = s.agent_name, agent_version = s.agent_version, "user" = s."user",
  stop_reason = (select substring(e.data from '"stop_reason":"(\w+)"') from events e where e.session_id = r.session_id and e.seq = r.end_seq),
  model = (select u.model from usage u where u.session_id = r.session_id and u.run_id = r.id order by u.at desc limit 1)
from sessions s where s.id = r.session_id;

-- The result of a request that started a run is now `SESSION RUN SEQ`. It was `RUN`, `SESSION RUN`, or a place as JSON.
update idempotency_keys k set result = concat_ws(' ', r.session_id, r.id, r.seq)
from (select distinct on (tenant_id, id) tenant_id, session_id, id, seq from runs order by tenant_id, id, session_id) r
where r.tenant_id = k.owner and r.id = substring(k.result from '^(?:ses_\w+ )?(run_\w+)$');
update idempotency_keys k set result = concat_ws(' ', e.session_id, e.run_id, e.seq) from events e
where e.session_id = substring(k.result from '^\{"session":"(\w+)"') and e.seq = substring(k.result from '^\{.*"seq":(\d+)\}$')::int;

CREATE TABLE "writable" (
	"since" timestamp (3) with time zone NOT NULL,
	"seen_at" timestamp (3) with time zone NOT NULL
);
insert into writable values ('epoch', now());

ALTER TABLE "sessions" ADD COLUMN "updated_at" timestamp (3) with time zone DEFAULT now() NOT NULL;
ALTER TABLE "sessions" ADD COLUMN "preview" text;
CREATE INDEX "sessions_by_update" ON "sessions" USING btree ("tenant_id","updated_at","id");
-- Data is read by pattern, since json refuses a NUL. An escape counts as one character.
update sessions s set
  updated_at = coalesce((select e.at from events e where e.session_id = s.id order by e.seq desc limit 1), s.created_at),
  preview = (
    select '"' || substring(e.data from '"type":"text","text":"((?:[^"\\]|\\u....|\\[^u]){1,200})') || '"'
    from runs r join events e using (session_id, seq) where r.session_id = s.id order by r.seq limit 1);

CREATE TABLE "plugin_versions" (
	"tenant_id" text,
	"name" text NOT NULL,
	"version" integer NOT NULL,
	"description" text NOT NULL,
	"source" text NOT NULL,
	"ended_at" timestamp (3) with time zone,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "plugin_versions_by_name" UNIQUE("tenant_id","name","version")
);
ALTER TABLE "memories" ADD COLUMN "run_in" text;
ALTER TABLE "plugin_versions" ADD CONSTRAINT "plugin_versions_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
CREATE INDEX "memories_by_run" ON "memories" USING btree ("run_in") WHERE "memories"."run_in" is not null;

ALTER TABLE "audit" ALTER COLUMN "tenant_id" DROP NOT NULL;

CREATE TABLE "environment_logs" (
	"version_id" text NOT NULL,
	"n" integer NOT NULL,
	"text" text NOT NULL,
	CONSTRAINT "environment_logs_version_id_n_pk" PRIMARY KEY("version_id","n")
);
CREATE TABLE "environment_versions" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"name" text NOT NULL,
	"version" integer NOT NULL,
	"definition" text NOT NULL,
	"status" text NOT NULL,
	"attempts" integer DEFAULT 0 NOT NULL,
	"error" text,
	"checkpoint" text,
	"size" bigint,
	"variables" text,
	"pin" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	"retired_at" timestamp (3) with time zone
);
CREATE TABLE "uploads" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"session_id" text NOT NULL,
	"size" integer NOT NULL,
	"file" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
ALTER TABLE "blobs" ADD COLUMN "size" integer DEFAULT 0 NOT NULL;
ALTER TABLE "blobs" ADD COLUMN "stored_at" timestamp (3) with time zone;
ALTER TABLE "runs" ADD COLUMN "metadata" text;
ALTER TABLE "usage" ADD COLUMN "agent_version" integer;
ALTER TABLE "usage" ADD COLUMN "labels" jsonb;
ALTER TABLE "environment_logs" ADD CONSTRAINT "environment_logs_version_id_environment_versions_id_fk" FOREIGN KEY ("version_id") REFERENCES "public"."environment_versions"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "environment_versions" ADD CONSTRAINT "environment_versions_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
CREATE UNIQUE INDEX "environments_by_name" ON "environment_versions" USING btree ("tenant_id","name","version");
CREATE INDEX "environments_retired" ON "environment_versions" USING btree ("retired_at") WHERE "environment_versions"."retired_at" is not null;
CREATE INDEX "uploads_by_session" ON "uploads" USING btree ("session_id");
CREATE INDEX "uploads_by_age" ON "uploads" USING btree ("created_at");
update blobs set size = octet_length(data) where data is not null;

CREATE TABLE "cases" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"dataset_id" text NOT NULL,
	"user" text,
	"about" text NOT NULL,
	"scenario_id" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "datasets" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"name" text NOT NULL,
	"description" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "evaluations" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"request" text NOT NULL,
	"agents" text NOT NULL,
	"status" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "trials" (
	"evaluation_id" text NOT NULL,
	"n" integer NOT NULL,
	"case_id" text NOT NULL,
	"agent_index" integer NOT NULL,
	"session_id" text,
	"run_id" text,
	"status" text,
	"scores" text,
	"usage" text,
	"cost_usd" double precision DEFAULT 0 NOT NULL,
	"unrecorded_calls" integer DEFAULT 0 NOT NULL,
	CONSTRAINT "trials_evaluation_id_n_pk" PRIMARY KEY("evaluation_id","n")
);
CREATE TABLE "run_index" (
	"session_id" text NOT NULL,
	"run_id" text NOT NULL,
	"tenant_id" text NOT NULL,
	"created_at" timestamp (3) with time zone NOT NULL,
	"is_replay" boolean NOT NULL,
	"terms" text[] NOT NULL,
	"agent_id" text,
	"agent_version" integer,
	"cost_usd" double precision NOT NULL,
	CONSTRAINT "run_index_session_id_run_id_pk" PRIMARY KEY("session_id","run_id")
);
CREATE TABLE "scores" (
	"session_id" text NOT NULL,
	"run_id" text NOT NULL,
	"name" text NOT NULL,
	"author" text NOT NULL,
	"tenant_id" text NOT NULL,
	"value" double precision,
	"comment" text,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
		"run_at" timestamp (3) with time zone NOT NULL,
	CONSTRAINT "scores_session_id_run_id_name_author_pk" PRIMARY KEY("session_id","run_id","name","author")
);
ALTER TABLE "agents" ADD COLUMN "rollout" text;
ALTER TABLE "runs" ADD COLUMN "indexed" boolean DEFAULT false NOT NULL;
ALTER TABLE "sessions" ADD COLUMN "replay_of" text;
ALTER TABLE "cases" ADD CONSTRAINT "cases_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "cases" ADD CONSTRAINT "cases_dataset_id_datasets_id_fk" FOREIGN KEY ("dataset_id") REFERENCES "public"."datasets"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "datasets" ADD CONSTRAINT "datasets_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "evaluations" ADD CONSTRAINT "evaluations_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "trials" ADD CONSTRAINT "trials_evaluation_id_evaluations_id_fk" FOREIGN KEY ("evaluation_id") REFERENCES "public"."evaluations"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "run_index" ADD CONSTRAINT "run_index_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "public"."sessions"("id") ON DELETE cascade ON UPDATE no action;
CREATE INDEX "cases_by_dataset" ON "cases" USING btree ("dataset_id","id");
CREATE INDEX "cases_by_user" ON "cases" USING btree ("tenant_id","user") WHERE "cases"."user" is not null;
CREATE UNIQUE INDEX "datasets_by_name" ON "datasets" USING btree ("tenant_id","name");
CREATE INDEX "evaluations_by_tenant" ON "evaluations" USING btree ("tenant_id","id");
CREATE INDEX "trials_by_case" ON "trials" USING btree ("case_id");
CREATE INDEX "run_index_by_time" ON "run_index" USING btree ("tenant_id","created_at","run_id");
CREATE INDEX "run_index_by_agent" ON "run_index" USING btree ("agent_id","created_at");
CREATE INDEX "run_index_by_term" ON "run_index" USING gin ("terms");
CREATE INDEX "scores_by_time" ON "scores" USING btree ("tenant_id","name","run_at","run_id","session_id");
CREATE INDEX "scores_by_value" ON "scores" USING btree ("tenant_id","name","value");
CREATE INDEX "runs_to_index" ON "runs" USING btree ("tenant_id","id") WHERE not "runs"."indexed";
-- The runs that a fork copied are found in the session that made them.
update runs r set indexed = true where exists (
  select from events e join sessions s on s.id = substring(e.data from '"from":"(\w+)"') and s.tenant_id = r.tenant_id
  where e.session_id = r.session_id and not e.delta and e.type = 'session_forked' and e.seq > r.seq);

CREATE TABLE "token_holders" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"user" text NOT NULL,
	"expires_at" timestamp (3) with time zone NOT NULL
);
CREATE TABLE "connections" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"user" text NOT NULL,
	"key" text NOT NULL,
	"server" text NOT NULL,
	"url" text NOT NULL,
	"sealed" text NOT NULL,
	"refreshing_until" timestamp (3) with time zone,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "documents" (
	"id" text PRIMARY KEY NOT NULL,
	"knowledge_id" text NOT NULL,
	"path" text NOT NULL,
	"blob_id" text NOT NULL,
	"encoding" text,
	"size" integer NOT NULL,
	"status" text NOT NULL,
	"error" text,
	"passages" integer DEFAULT 0 NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "knowledge" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"name" text NOT NULL,
	"description" text NOT NULL,
	"documents" bigint DEFAULT 0 NOT NULL,
	"passages" bigint DEFAULT 0 NOT NULL,
	"embedding_model" text,
	"batches" bigint DEFAULT 0 NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "passage_embeddings" (
	"passage_id" bigint PRIMARY KEY NOT NULL,
	"knowledge_id" text NOT NULL,
	"batch" bigint DEFAULT 0 NOT NULL,
	"model" text NOT NULL,
	"signs" "bytea" NOT NULL,
	"sketch" "bytea" NOT NULL
);
CREATE TABLE "passages" (
	"id" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "passages_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"document_id" text NOT NULL,
	"page" integer,
	"text" text NOT NULL,
	"terms" "tsvector" NOT NULL
);
CREATE TABLE "members" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"who" text NOT NULL,
	"role" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
CREATE TABLE "sign_ins" (
	"hash" text PRIMARY KEY NOT NULL,
	"name" text NOT NULL,
	"who" text[] NOT NULL,
	"expires_at" timestamp (3) with time zone NOT NULL
);
CREATE TABLE "thread_messages" (
	"session_id" text NOT NULL,
	"key" text NOT NULL,
	"digest" text NOT NULL,
	"run_id" text NOT NULL,
	"seq" integer NOT NULL,
	"unseen_after" integer,
	CONSTRAINT "thread_messages_session_id_key_pk" PRIMARY KEY("session_id","key")
);
CREATE TABLE "threads" (
	"key" text PRIMARY KEY NOT NULL,
	"session_id" text NOT NULL
);
ALTER TABLE "api_keys" ADD COLUMN "agents" text[];
ALTER TABLE "sessions" ADD COLUMN "expires_at" timestamp (3) with time zone;
ALTER TABLE "audit" ADD COLUMN "actor_name" text;
ALTER TABLE "audit" ADD COLUMN "version" integer;
ALTER TABLE "token_holders" ADD CONSTRAINT "token_holders_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "connections" ADD CONSTRAINT "connections_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "documents" ADD CONSTRAINT "documents_knowledge_id_knowledge_id_fk" FOREIGN KEY ("knowledge_id") REFERENCES "public"."knowledge"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "knowledge" ADD CONSTRAINT "knowledge_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "passage_embeddings" ADD CONSTRAINT "passage_embeddings_passage_id_passages_id_fk" FOREIGN KEY ("passage_id") REFERENCES "public"."passages"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "passages" ADD CONSTRAINT "passages_document_id_documents_id_fk" FOREIGN KEY ("document_id") REFERENCES "public"."documents"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "members" ADD CONSTRAINT "members_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "thread_messages" ADD CONSTRAINT "thread_messages_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "public"."sessions"("id") ON DELETE cascade ON UPDATE no action;
ALTER TABLE "threads" ADD CONSTRAINT "threads_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "public"."sessions"("id") ON DELETE cascade ON UPDATE no action;
CREATE UNIQUE INDEX "token_holders_by_user" ON "token_holders" USING btree ("tenant_id","user");
CREATE INDEX "token_holders_by_expiry" ON "token_holders" USING btree ("expires_at");
CREATE UNIQUE INDEX "connections_by_user" ON "connections" USING btree ("tenant_id","user","key");
CREATE INDEX "connections_by_tenant" ON "connections" USING btree ("tenant_id","id");
CREATE UNIQUE INDEX "documents_by_path" ON "documents" USING btree ("knowledge_id","path");
CREATE INDEX "documents_by_age" ON "documents" USING btree ("knowledge_id","id");
CREATE UNIQUE INDEX "knowledge_by_name" ON "knowledge" USING btree ("tenant_id","name");
CREATE INDEX "passage_embeddings_by_batch" ON "passage_embeddings" USING btree ("knowledge_id","batch");
CREATE INDEX "passages_by_document" ON "passages" USING btree ("document_id","id");
CREATE INDEX "passages_by_term" ON "passages" USING gin ("terms") WITH (fastupdate=off);
CREATE UNIQUE INDEX "members_by_who" ON "members" USING btree ("who","tenant_id");
CREATE INDEX "members_by_tenant" ON "members" USING btree ("tenant_id","id");
CREATE INDEX "threads_by_session" ON "threads" USING btree ("session_id");
CREATE INDEX "sessions_by_expiry" ON "sessions" USING btree ("expires_at") WHERE "sessions"."expires_at" is not null;
CREATE INDEX "audit_by_target" ON "audit" USING btree ("tenant_id","target","id");
