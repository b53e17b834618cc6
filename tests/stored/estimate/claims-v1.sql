BEGIN TRANSACTION;
CREATE TABLE claims (
    request TEXT PRIMARY KEY, session TEXT NOT NULL, derived INTEGER NOT NULL, owner TEXT NOT NULL,
    input INTEGER, cache_read INTEGER, cache_write_5m INTEGER, cache_write_1h INTEGER, output INTEGER, searches INTEGER
) WITHOUT ROWID;
INSERT INTO "claims" VALUES('660953acc1cf3cd1','a',0,'cart-00000003',1,0,0,0,100,0);
CREATE TABLE settled (session TEXT PRIMARY KEY, totals TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "settled" VALUES('a','1 0 1 0 0 100');
CREATE TABLE staged (file TEXT NOT NULL, mark TEXT NOT NULL, change TEXT NOT NULL);
CREATE TABLE start (value TEXT NOT NULL);
INSERT INTO "start" VALUES('[-1, 1788253201999, ["b"], true]');
CREATE INDEX claims_by_session ON claims (session);
COMMIT;
PRAGMA user_version = 1;
