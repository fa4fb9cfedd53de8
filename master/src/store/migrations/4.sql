-- Files.

-- The chunks that a job keeps. hash is their SHA-256, in hexadecimal.
CREATE TABLE job_chunks (job INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (job, hash)) WITHOUT ROWID;
CREATE INDEX job_chunks_by_hash ON job_chunks (hash);

-- What --fetch kept of an attempt. listing is JSON: the size and the chunks of its list of files.
CREATE TABLE fetched (
    job INTEGER NOT NULL,
    place INTEGER NOT NULL,
    task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    listing TEXT NOT NULL,
    PRIMARY KEY (job, place, task, number, rank)
) WITHOUT ROWID;


-- Pools.


-- Open jobs and their calls.

