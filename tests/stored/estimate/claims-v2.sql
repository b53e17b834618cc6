BEGIN TRANSACTION;
CREATE TABLE backups (
    cycle_id TEXT NOT NULL, work NUMERIC NOT NULL, file TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (cycle_id, work)
);
INSERT INTO "backups" VALUES('cart-00000002',100,'"./.aria/estimator/variance.jsonl"','{"cycle_id": "cart-00000002", "spec": "cart", "spec_level": 2, "captured_at": "2027-01-04T17:58:01.062Z", "uuid_range": ["00000002-0000", "00000002-0000"], "n_turns": 1, "n_tasks": null, "tokens": {"input": 1, "output": 100, "cache_read": 0, "cache_creation": 0}, "work_metric": 100, "wall_clock_seconds": 0, "format": 1, "started_at": "2026-09-01T09:00:02.000Z", "ended_at": "2026-09-01T09:00:02.000Z", "cost": {"known": "0.001503", "total": "0.001503", "unknown": 0, "currency": "USD", "basis": "list"}, "attention": null, "n_sessions": 1, "agents": ["claude"], "branches": ["main"]}');
CREATE TABLE claims (
    request TEXT PRIMARY KEY, session TEXT NOT NULL, derived INTEGER NOT NULL, owner TEXT NOT NULL,
    input INTEGER, cache_read INTEGER, cache_write_5m INTEGER, cache_write_1h INTEGER, output INTEGER, searches INTEGER
) WITHOUT ROWID;
INSERT INTO "claims" VALUES('97158f1cdfccc4fc','a',0,'cart-00000002',1,0,0,0,100,0);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "facts" VALUES('folders','["/HOME/shop"]');
INSERT INTO "facts" VALUES('backed up','true');
INSERT INTO "facts" VALUES('reported','{}');
INSERT INTO "facts" VALUES('older requests','{"a": ["1 0 1 0 0 100", 0], "old": ["1 0 1 0 0 9000", 1]}');
CREATE TABLE settled (session TEXT PRIMARY KEY, totals TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "settled" VALUES('a','1 0 1 0 0 100');
CREATE TABLE staged (file TEXT NOT NULL, mark TEXT NOT NULL, change TEXT NOT NULL);
CREATE TABLE start (value TEXT NOT NULL);
INSERT INTO "start" VALUES('[-1, 1788253202000, ["a"], false, {"a": 1788253202000, "old": 1788253201000}]');
CREATE INDEX claims_by_session ON claims (session);
COMMIT;
PRAGMA user_version = 2;
