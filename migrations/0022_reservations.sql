CREATE TABLE "reservations" (
	"session_id" text NOT NULL,
	"step" integer NOT NULL,
	"tenant_id" text NOT NULL,
	"run_id" text NOT NULL,
	"seq" integer NOT NULL,
	"usd" double precision NOT NULL,
	"position" bigserial NOT NULL,
	CONSTRAINT "reservations_session_id_step_pk" PRIMARY KEY("session_id","step")
);
--> statement-breakpoint
ALTER TABLE "reservations" ADD CONSTRAINT "reservations_session_id_sessions_id_fk" FOREIGN KEY ("session_id") REFERENCES "public"."sessions"("id") ON DELETE cascade ON UPDATE no action;--> statement-breakpoint
CREATE INDEX "reservations_by_tenant" ON "reservations" USING btree ("tenant_id");