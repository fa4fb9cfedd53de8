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


-- Open jobs and their calls.

