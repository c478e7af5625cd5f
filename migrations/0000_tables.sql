CREATE TABLE "actions" (
	"session_id" text NOT NULL,
	"call_id" text NOT NULL,
	"kind" text NOT NULL,
	"tenant_id" text NOT NULL,
	"run_id" text NOT NULL,
	"seq" integer NOT NULL,
	"open" boolean NOT NULL,
	CONSTRAINT "actions_session_id_call_id_kind_pk" PRIMARY KEY("session_id","call_id","kind")
);
--> statement-breakpoint
CREATE TABLE "agent_versions" (
	"agent_id" text NOT NULL,
	"version" integer NOT NULL,
	"definition" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "agent_versions_agent_id_version_pk" PRIMARY KEY("agent_id","version")
);
--> statement-breakpoint
CREATE TABLE "agents" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"name" text NOT NULL,
	"version" integer NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "audit" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"actor" text NOT NULL,
	"action" text NOT NULL,
	"target" text NOT NULL,
	"user" text,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "blobs" (
	"tenant_id" text NOT NULL,
	"id" text NOT NULL,
	"data" "bytea",
	"unsure_since" timestamp (3) with time zone,
	CONSTRAINT "blobs_tenant_id_id_pk" PRIMARY KEY("tenant_id","id")
);
--> statement-breakpoint
CREATE TABLE "delegations" (
	"session_id" text PRIMARY KEY NOT NULL,
	"run_id" text NOT NULL,
	"tenant_id" text NOT NULL,
	"parent_id" text NOT NULL,
	"parent_run_id" text NOT NULL,
	"call_id" text NOT NULL,
	"agent" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "deliveries" (
	"id" text PRIMARY KEY NOT NULL,
	"webhook_id" text NOT NULL,
	"session_id" text NOT NULL,
	"seq" integer NOT NULL,
	"type" text NOT NULL,
	"attempts" integer DEFAULT 0 NOT NULL,
	"next_at" timestamp (3) with time zone,
	"error" text,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "events" (
	"at" timestamp (3) with time zone NOT NULL,
	"seq" integer NOT NULL,
	"version" smallint NOT NULL,
	"delta" boolean NOT NULL,
	"session_id" text NOT NULL,
	"type" text NOT NULL,
	"run_id" text,
	"data" text NOT NULL,
	CONSTRAINT "events_session_id_seq_pk" PRIMARY KEY("session_id","seq")
);
--> statement-breakpoint
CREATE TABLE "exchanges" (
	"session_id" text NOT NULL,
	"seq" integer NOT NULL,
	"tenant_id" text NOT NULL,
	"digest" text NOT NULL,
	CONSTRAINT "exchanges_session_id_seq_pk" PRIMARY KEY("session_id","seq")
);
--> statement-breakpoint
CREATE TABLE "idempotency_keys" (
	"owner" text NOT NULL,
	"key" text NOT NULL,
	"fingerprint" text NOT NULL,
	"result" text,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "idempotency_keys_owner_key_pk" PRIMARY KEY("owner","key")
);
--> statement-breakpoint
CREATE TABLE "installation" (
	"name" text PRIMARY KEY NOT NULL,
	"value" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "keys" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"hash" text NOT NULL,
	"name" text,
	"read_only" boolean DEFAULT false NOT NULL,
	"expires_at" timestamp (3) with time zone,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "keys_hash_unique" UNIQUE("hash")
);
--> statement-breakpoint
CREATE TABLE "memories" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"owner" text NOT NULL,
	"text" text NOT NULL,
	"hash" text NOT NULL,
	"terms" "tsvector" NOT NULL,
	"embedding_model" text,
	"embedding" real[],
	"sketch" "bytea",
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "paces" (
	"key" text PRIMARY KEY NOT NULL,
	"caught_up_at" timestamp with time zone NOT NULL
);
--> statement-breakpoint
CREATE TABLE "providers" (
	"tenant_id" text NOT NULL,
	"name" text NOT NULL,
	"sealed" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "providers_tenant_id_name_pk" PRIMARY KEY("tenant_id","name")
);
--> statement-breakpoint
CREATE TABLE "runs" (
	"session_id" text NOT NULL,
	"id" text NOT NULL,
	"tenant_id" text NOT NULL,
	"seq" integer NOT NULL,
	"rank" integer NOT NULL,
	"status" text NOT NULL,
	"cancelling" boolean DEFAULT false NOT NULL,
	"admitted" boolean DEFAULT false NOT NULL,
	"end_seq" integer,
	"deltas_expired" boolean DEFAULT false NOT NULL,
	"created_at" timestamp (3) with time zone NOT NULL,
	"started_at" timestamp (3) with time zone,
	"ended_at" timestamp (3) with time zone,
	CONSTRAINT "runs_session_id_id_pk" PRIMARY KEY("session_id","id")
);
--> statement-breakpoint
CREATE TABLE "schedules" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"session_id" text,
	"user" text,
	"fields" text NOT NULL,
	"next_at" timestamp (3) with time zone,
	"claimed_until" timestamp (3) with time zone,
	"last" text,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "secrets" (
	"tenant_id" text NOT NULL,
	"user" text NOT NULL,
	"name" text NOT NULL,
	"sealed" text NOT NULL,
	"updated_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "secrets_tenant_id_user_name_pk" PRIMARY KEY("tenant_id","user","name")
);
--> statement-breakpoint
CREATE TABLE "session_blobs" (
	"session_id" text NOT NULL,
	"blob_id" text NOT NULL,
	"tenant_id" text NOT NULL,
	"seq" integer NOT NULL,
	CONSTRAINT "session_blobs_session_id_blob_id_pk" PRIMARY KEY("session_id","blob_id")
);
--> statement-breakpoint
CREATE TABLE "sessions" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"last_seq" integer DEFAULT 0 NOT NULL,
	"agent_id" text,
	"agent_name" text,
	"agent_version" integer,
	"parent_id" text,
	"lineage" text[],
	"forked_from" text,
	"title" text,
	"user" text,
	"metadata" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	"wake_at" timestamp (3) with time zone,
	"parked" boolean DEFAULT false NOT NULL,
	"epoch" integer DEFAULT 0 NOT NULL,
	"lease_until" timestamp (3) with time zone,
	"writes" integer DEFAULT 0 NOT NULL,
	"crashes" integer DEFAULT 0 NOT NULL
);
--> statement-breakpoint
CREATE TABLE "skills" (
	"tenant_id" text NOT NULL,
	"name" text NOT NULL,
	"about" text NOT NULL,
	"files" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL,
	CONSTRAINT "skills_tenant_id_name_pk" PRIMARY KEY("tenant_id","name")
);
--> statement-breakpoint
CREATE TABLE "snapshots" (
	"session_id" text PRIMARY KEY NOT NULL,
	"seq" integer NOT NULL,
	"build" text NOT NULL,
	"state" text NOT NULL
);
--> statement-breakpoint
CREATE TABLE "tenants" (
	"id" text PRIMARY KEY NOT NULL,
	"name" text NOT NULL,
	"settings" text,
	"limits" text,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "usage" (
	"at" timestamp (3) with time zone NOT NULL,
	"input_tokens" bigint DEFAULT 0 NOT NULL,
	"output_tokens" bigint DEFAULT 0 NOT NULL,
	"cached_input_tokens" bigint DEFAULT 0 NOT NULL,
	"cache_write_tokens" bigint DEFAULT 0 NOT NULL,
	"tool_ms" bigint DEFAULT 0 NOT NULL,
	"cost_usd" numeric(24, 12) NOT NULL,
	"tenant_id" text NOT NULL,
	"session_id" text,
	"run_id" text,
	"model" text,
	"agent" text,
	"user" text,
	"lineage" text[]
);
--> statement-breakpoint
CREATE TABLE "webhooks" (
	"id" text PRIMARY KEY NOT NULL,
	"tenant_id" text NOT NULL,
	"url" text NOT NULL,
	"events" text[] NOT NULL,
	"sealed" text NOT NULL,
	"created_at" timestamp (3) with time zone DEFAULT now() NOT NULL
);
--> statement-breakpoint
ALTER TABLE "agent_versions" ADD CONSTRAINT "agent_versions_agent_id_agents_id_fk" FOREIGN KEY ("agent_id") REFERENCES "public"."agents"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "agents" ADD CONSTRAINT "agents_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "audit" ADD CONSTRAINT "audit_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "keys" ADD CONSTRAINT "keys_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "memories" ADD CONSTRAINT "memories_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "providers" ADD CONSTRAINT "providers_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "schedules" ADD CONSTRAINT "schedules_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "schedules" ADD CONSTRAINT "schedules_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "public"."sessions"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "secrets" ADD CONSTRAINT "secrets_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "sessions" ADD CONSTRAINT "sessions_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE no action ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "skills" ADD CONSTRAINT "skills_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "snapshots" ADD CONSTRAINT "snapshots_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "public"."sessions"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
ALTER TABLE "webhooks" ADD CONSTRAINT "webhooks_tenant_id_tenants_id_fk" FOREIGN KEY ("tenant_id") REFERENCES "public"."tenants"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "actions_inbox" ON "actions" USING btree ("tenant_id","call_id") WHERE "actions"."open";--> statement-breakpoint
CREATE INDEX "actions_open" ON "actions" USING btree ("session_id","seq") WHERE "actions"."open";--> statement-breakpoint
CREATE UNIQUE INDEX "agents_by_name" ON "agents" USING btree ("tenant_id","name");--> statement-breakpoint
CREATE INDEX "audit_by_tenant" ON "audit" USING btree ("tenant_id","id");--> statement-breakpoint
CREATE INDEX "blobs_unsure" ON "blobs" USING btree ("unsure_since") WHERE "blobs"."unsure_since" is not null;--> statement-breakpoint
CREATE INDEX "delegations_by_parent" ON "delegations" USING btree ("parent_id");--> statement-breakpoint
CREATE INDEX "deliveries_by_webhook" ON "deliveries" USING btree ("webhook_id","id");--> statement-breakpoint
CREATE INDEX "deliveries_by_session" ON "deliveries" USING btree ("session_id");--> statement-breakpoint
CREATE INDEX "deliveries_due" ON "deliveries" USING btree ("webhook_id","next_at") WHERE "deliveries"."next_at" is not null;--> statement-breakpoint
CREATE INDEX "deliveries_by_age" ON "deliveries" USING btree ("created_at");--> statement-breakpoint
CREATE INDEX "events_to_fold" ON "events" USING btree ("session_id","seq") WHERE not "events"."delta";--> statement-breakpoint
CREATE INDEX "exchanges_by_digest" ON "exchanges" USING btree ("tenant_id","digest","session_id");--> statement-breakpoint
CREATE INDEX "idempotency_keys_by_age" ON "idempotency_keys" USING btree ("created_at");--> statement-breakpoint
CREATE INDEX "keys_by_tenant" ON "keys" USING btree ("tenant_id","id");--> statement-breakpoint
CREATE UNIQUE INDEX "memories_by_owner" ON "memories" USING btree ("tenant_id","owner","hash");--> statement-breakpoint
CREATE INDEX "memories_by_tenant" ON "memories" USING btree ("tenant_id","id");--> statement-breakpoint
CREATE INDEX "runs_in_order" ON "runs" USING btree ("session_id","seq");--> statement-breakpoint
CREATE INDEX "runs_open" ON "runs" USING btree ("session_id","rank") WHERE "runs"."end_seq" is null;--> statement-breakpoint
CREATE INDEX "runs_open_by_tenant" ON "runs" USING btree ("tenant_id","id") WHERE "runs"."end_seq" is null;--> statement-breakpoint
CREATE INDEX "runs_admitted" ON "runs" USING btree ("tenant_id") WHERE "runs"."admitted" and "runs"."end_seq" is null and "runs"."status" <> 'waiting';--> statement-breakpoint
CREATE INDEX "runs_cancelling" ON "runs" USING btree ("session_id") WHERE "runs"."cancelling" and "runs"."end_seq" is null;--> statement-breakpoint
CREATE INDEX "runs_with_deltas" ON "runs" USING btree ("ended_at") WHERE "runs"."ended_at" is not null and not "runs"."deltas_expired";--> statement-breakpoint
CREATE INDEX "schedules_by_tenant" ON "schedules" USING btree ("tenant_id","id");--> statement-breakpoint
CREATE INDEX "schedules_by_session" ON "schedules" USING btree ("session_id");--> statement-breakpoint
CREATE INDEX "schedules_due" ON "schedules" USING btree ("next_at");--> statement-breakpoint
CREATE INDEX "session_blobs_by_blob" ON "session_blobs" USING btree ("tenant_id","blob_id");--> statement-breakpoint
CREATE INDEX "sessions_by_tenant" ON "sessions" USING btree ("tenant_id","id");--> statement-breakpoint
CREATE INDEX "sessions_by_user" ON "sessions" USING btree ("tenant_id","user","id") WHERE "sessions"."user" is not null;--> statement-breakpoint
CREATE INDEX "sessions_by_agent" ON "sessions" USING btree ("agent_id","id") WHERE "sessions"."agent_id" is not null;--> statement-breakpoint
CREATE INDEX "sessions_by_parent" ON "sessions" USING btree ("parent_id","id") WHERE "sessions"."parent_id" is not null;--> statement-breakpoint
CREATE INDEX "sessions_with_work" ON "sessions" USING btree ("tenant_id","parked","wake_at") WHERE "sessions"."wake_at" is not null;--> statement-breakpoint
CREATE INDEX "usage_by_run" ON "usage" USING btree ("session_id","run_id");--> statement-breakpoint
CREATE INDEX "usage_by_time" ON "usage" USING btree ("tenant_id","at");--> statement-breakpoint
CREATE INDEX "usage_by_user" ON "usage" USING btree ("tenant_id","user","at") WHERE "usage"."user" is not null;--> statement-breakpoint
CREATE INDEX "usage_by_lineage" ON "usage" USING gin ("lineage") WITH (fastupdate=false) WHERE "usage"."lineage" is not null;--> statement-breakpoint
CREATE INDEX "webhooks_by_tenant" ON "webhooks" USING btree ("tenant_id","id");