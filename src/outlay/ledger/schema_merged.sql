-- What the ledger keeps about merged sources, beside their requests.

-- Each source's own account of a request that several hold, so that any of them can be removed. See `sources.py`.
CREATE TABLE shared_requests (
    strand INTEGER, at_ms INTEGER, id INTEGER,
    input INTEGER, cache_read INTEGER, cache_write_5m INTEGER, cache_write_1h INTEGER, output INTEGER,
    searches INTEGER, incomplete INTEGER,
    PRIMARY KEY (id, strand, at_ms, input, cache_read, cache_write_5m, cache_write_1h, output, searches, incomplete)
) WITHOUT ROWID;

-- Unlogged rows as they were exported. `subagents` is what the export held of the subagents that each may include,
-- and `size` the sum of that and `counts`. Both are JSON. `since_ms` is the time of the export's first row.
-- See `merged_subagents.py`.
CREATE TABLE merged_excess (
    session TEXT, id INTEGER, source TEXT, model TEXT, at_ms INTEGER, counts TEXT, subagents TEXT, size INTEGER,
    since_ms INTEGER,
    PRIMARY KEY (session, id, source)
) WITHOUT ROWID;

-- The span of each session that an export held with subagents. `missing` is a JSON list of the rows that stood for
-- those it lacked. See `merged_subagents.py`.
CREATE TABLE merged_sessions (
    session TEXT, source TEXT, first_ms INTEGER, last_ms INTEGER, missing TEXT,
    PRIMARY KEY (session, source, first_ms, last_ms, missing)
) WITHOUT ROWID;

-- What a seller charged for a request, where a merged file says.
CREATE TABLE charges (id INTEGER PRIMARY KEY, picodollars INTEGER);
-- Derived from `charges`, with the columns of `sums`: the cost is what was charged for that many `requests`.
CREATE TABLE charge_sums AS SELECT * FROM sums WHERE FALSE;
CREATE INDEX charge_sums_by_quarter ON charge_sums (quarter);
