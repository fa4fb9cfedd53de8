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
CREATE TABLE pools (name TEXT PRIMARY KEY, record TEXT NOT NULL);


-- The tasks of open jobs. parts is a JSON list, or null if it is empty.
CREATE TABLE calls (
    job INTEGER NOT NULL,
    place INTEGER NOT NULL,
    task INTEGER NOT NULL,
    name TEXT NOT NULL,
    parts TEXT,
    input BLOB NOT NULL,
    PRIMARY KEY (job, place, task)
) WITHOUT ROWID;

-- What the last attempt that came so far returned or raised: bytes, or content as JSON.
CREATE TABLE results (
    job INTEGER NOT NULL,
    place INTEGER NOT NULL,
    task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    content TEXT,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, place, task)
) WITHOUT ROWID;
