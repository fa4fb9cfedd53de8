-- What the finished jobs with ids from 1024 * id up to the next shelf's have between them, so that searches can pass
-- them over. Each value in a text is on a line of its own, but spending is JSON. All is null until it is worked out.
CREATE TABLE shelves (
    id INTEGER PRIMARY KEY,
    first_submit INTEGER,
    last_submit INTEGER,
    first_start INTEGER,
    last_end INTEGER,
    states TEXT,
    accounts TEXT,
    users TEXT,
    nodes TEXT,
    spending TEXT,
    names TEXT
);

-- The members of gangs, rank 0 included. A member is enlisted once its node holds it, and has an outcome once it is
-- dead. Rank 0 has a port once all may run. In output, stream is twice the rank more than 1.sql says.
CREATE TABLE members (
    job INTEGER NOT NULL,
    place INTEGER NOT NULL,
    task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    rank INTEGER NOT NULL,
    node INTEGER NOT NULL,
    address TEXT NOT NULL,
    cpus INTEGER NOT NULL,
    mem INTEGER NOT NULL,
    gpus TEXT,
    enlisted INTEGER NOT NULL,
    port INTEGER,
    outcome TEXT,
    exit_code INTEGER,
    signal INTEGER,
    message TEXT,
    ran_ms INTEGER,
    peak_mem INTEGER,
    cpu_us INTEGER,
    PRIMARY KEY (job, place, task, number, rank)
) WITHOUT ROWID;

-- The tasks that a node's worker may start without asking, in JSON. Those that have an attempt have started since.
CREATE TABLE successors (node INTEGER PRIMARY KEY, record TEXT NOT NULL);

-- Numbers that the tasks from first_task up to end_task must not be given: a lost worker may have used them.
CREATE TABLE spent (
    job INTEGER NOT NULL,
    place INTEGER NOT NULL,
    first_task INTEGER NOT NULL,
    end_task INTEGER NOT NULL,
    number INTEGER NOT NULL,
    PRIMARY KEY (job, place, first_task, number)
) WITHOUT ROWID;
