-- Each `id` that is not a row number is a 64-bit hash of a name. Times are epoch milliseconds.

-- Whose a session is. A surer word on that replaces a less sure one.
CREATE TABLE payers (
    id INTEGER PRIMARY KEY,
    sureness INTEGER NOT NULL,
    runtime TEXT NOT NULL,
    agent TEXT NOT NULL,
    channel TEXT NOT NULL,
    project TEXT,
    solo INTEGER NOT NULL
) STRICT;

CREATE TABLE models (id INTEGER PRIMARY KEY, name TEXT NOT NULL) STRICT;

-- The calls of one payer to one model in one quarter of an hour, which no time zone splits.
-- `calls` packs each of them, so that a row can be cut at any instant; the rest are their sums.
CREATE TABLE spend (
    quarter INTEGER NOT NULL,
    payer INTEGER NOT NULL,
    model INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    context INTEGER,
    count INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    calls BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX spend_by_time ON spend (quarter, payer, model);

-- Every call that was ever counted, and where it is.
CREATE TABLE seen (id INTEGER PRIMARY KEY, quarter INTEGER NOT NULL) STRICT;

-- The last reading of each running total, as JSON.
CREATE TABLE counters (id INTEGER PRIMARY KEY, reading TEXT NOT NULL) STRICT;

CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    stamp INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    cursor TEXT NOT NULL
) STRICT;
