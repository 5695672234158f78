-- Times are epoch milliseconds. `chat` is a chat's unique name. Columns named after a type hold it as JSON.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

CREATE TABLE chats (chat TEXT PRIMARY KEY, lineage TEXT NOT NULL, handoff TEXT) STRICT;

-- Cursors share a row with what was read up to them, so the two cannot disagree.
CREATE TABLE readings (
    chat TEXT NOT NULL,
    generation TEXT NOT NULL,
    glance TEXT NOT NULL,
    reading TEXT NOT NULL,
    -- Set where the row is to be forgotten some time after its last change.
    closed_at INTEGER,
    PRIMARY KEY (chat, generation)
) STRICT;

CREATE TABLE rotations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chat TEXT NOT NULL,
    closed_at INTEGER,
    rotation TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX one_open_rotation ON rotations (chat) WHERE closed_at IS NULL;

-- A closed row stays for a while, so that its key keeps the same item from being queued again.
CREATE TABLE outbox (
    key TEXT PRIMARY KEY,
    lane TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    closed_at INTEGER,
    item TEXT NOT NULL
) STRICT;
CREATE INDEX open_items ON outbox (lane, due_at) WHERE closed_at IS NULL;

CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    runtime TEXT,
    agent TEXT,
    channel TEXT,
    action TEXT NOT NULL,
    reason TEXT NOT NULL,
    evidence TEXT NOT NULL,
    session TEXT,
    archive TEXT
) STRICT;

-- A row is added before the call, so the daily cap also counts calls that never came back.
CREATE TABLE model_calls (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    chat TEXT NOT NULL,
    model TEXT,
    input INTEGER,
    output INTEGER,
    cache_write INTEGER,
    cache_read INTEGER
) STRICT;
