-- The same as 2.sql, which says what the columns hold.

ALTER TABLE attempts ADD COLUMN peak_mem BIGINT;
ALTER TABLE attempts ADD COLUMN cpu_us BIGINT;

ALTER TABLE attempts ADD COLUMN may_move BIGINT;

CREATE TABLE costs (account TEXT COLLATE "C" PRIMARY KEY, costs TEXT COLLATE "C" NOT NULL);
ALTER TABLE evictions ADD COLUMN cost TEXT COLLATE "C";

CREATE TABLE notices (
    hook TEXT COLLATE "C" NOT NULL,
    job BIGINT NOT NULL,
    ended_at BIGINT NOT NULL,
    body TEXT COLLATE "C" NOT NULL,
    tries BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (hook, job, ended_at)
);
CREATE INDEX notices_by_turn ON notices (hook, due_at, job);
