-- Files.

CREATE TABLE job_chunks (job BIGINT NOT NULL, hash TEXT COLLATE "C" NOT NULL, PRIMARY KEY (job, hash));
CREATE INDEX job_chunks_by_hash ON job_chunks (hash);

CREATE TABLE fetched (
    job BIGINT NOT NULL,
    place BIGINT NOT NULL,
    task BIGINT NOT NULL,
    number BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    listing TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (job, place, task, number, rank)
);


-- Pools.
CREATE TABLE pools (name TEXT COLLATE "C" PRIMARY KEY, record TEXT COLLATE "C" NOT NULL);


-- The tasks of open jobs. parts is a JSON list, or null if it is empty.
CREATE TABLE calls (
    job BIGINT NOT NULL,
    place BIGINT NOT NULL,
    task BIGINT NOT NULL,
    name TEXT NOT NULL,
    parts TEXT,
    input BYTEA NOT NULL,
    PRIMARY KEY (job, place, task)
);

-- What the last attempt that came so far returned or raised: bytes, or content as JSON.
CREATE TABLE results (
    job BIGINT NOT NULL,
    place BIGINT NOT NULL,
    task BIGINT NOT NULL,
    number BIGINT NOT NULL,
    content TEXT,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (job, place, task)
);
