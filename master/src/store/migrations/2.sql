-- What an attempt used, over all its processes: bytes at most, and microseconds. Null where its worker did not say.
ALTER TABLE attempts ADD COLUMN peak_mem INTEGER;
ALTER TABLE attempts ADD COLUMN cpu_us INTEGER;

-- Whether another node was left to try, so that failing to start uses up no retry. Null is no.
ALTER TABLE attempts ADD COLUMN may_move INTEGER;

-- The costs of an account's running tasks, which change less often than its ledger. Without a row here, the
-- ledger holds them.
CREATE TABLE costs (account TEXT PRIMARY KEY, costs TEXT NOT NULL);
-- What a victim had cost at each level when it was chosen, as a JSON list.
ALTER TABLE evictions ADD COLUMN cost TEXT;

-- Ends of jobs that a hook has still to hear of. body is the job as it ended, in JSON.
CREATE TABLE notices (
    hook TEXT NOT NULL,
    job INTEGER NOT NULL,
    ended_at INTEGER NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    PRIMARY KEY (hook, job, ended_at)
);
CREATE INDEX notices_by_turn ON notices (hook, due_at, job);
