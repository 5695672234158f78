-- Whether any of a row's calls has extras, so that its sums alone do not give its price.
ALTER TABLE spend ADD COLUMN has_extras INTEGER NOT NULL DEFAULT 0;

-- The calls are most of a row, and a report reads only the sums.
CREATE INDEX spend_sums ON spend (
    quarter, payer, model, last_at, context, count,
    input, output, cache_write, cache_write_1h, cache_read, has_extras
);
CREATE INDEX spend_by_payer ON spend (payer, quarter);

-- Format 1 took all calls that a relay gave one id for one call.
ALTER TABLE seen ADD COLUMN may_be_several INTEGER NOT NULL DEFAULT 1;

-- What a runtime says that a session has used so far, as JSON. A session and its forks share
-- `began`. `after` is the time of the last call that was recorded before it.
CREATE TABLE totals (
    began INTEGER NOT NULL,
    payer INTEGER NOT NULL,
    after INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    models TEXT NOT NULL,
    PRIMARY KEY (began, payer, after)
) STRICT;
CREATE INDEX totals_by_payer ON totals (payer, after);

-- Every source is read again, which adds what format 1 missed and counts nothing twice.
DELETE FROM sources;
ALTER TABLE sources ADD COLUMN memory BLOB NOT NULL DEFAULT x'';
