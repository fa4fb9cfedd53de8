-- The same as 2.sql, which says what the columns hold.

ALTER TABLE attempts ADD COLUMN peak_mem BIGINT;
ALTER TABLE attempts ADD COLUMN cpu_us BIGINT;

ALTER TABLE attempts ADD COLUMN may_move BIGINT;

CREATE TABLE costs (account TEXT COLLATE "C" PRIMARY KEY, costs TEXT COLLATE "C" NOT NULL);
ALTER TABLE evictions ADD COLUMN cost TEXT COLLATE "C";
