CREATE TABLE "exchanges" (
	"session_id" text NOT NULL,
	"seq" integer NOT NULL,
	"tenant_id" text NOT NULL,
	"digest" text NOT NULL,
	CONSTRAINT "exchanges_session_id_seq_pk" PRIMARY KEY("session_id","seq")
);
--> statement-breakpoint
CREATE INDEX "exchanges_by_digest" ON "exchanges" USING btree ("tenant_id","digest","session_id");