-- The same as 3.sql, which says what the columns hold.

CREATE TABLE shelves (
    id BIGINT PRIMARY KEY,
    first_submit BIGINT,
    last_submit BIGINT,
    first_start BIGINT,
    last_end BIGINT,
    states TEXT COLLATE "C",
    accounts TEXT COLLATE "C",
    users TEXT COLLATE "C",
    nodes TEXT COLLATE "C",
    spending TEXT COLLATE "C",
    names TEXT COLLATE "C"
);

CREATE TABLE members (
    job BIGINT NOT NULL,
    place BIGINT NOT NULL,
    task BIGINT NOT NULL,
    number BIGINT NOT NULL,
    rank BIGINT NOT NULL,
    node BIGINT NOT NULL,
    address TEXT COLLATE "C" NOT NULL,
    cpus BIGINT NOT NULL,
    mem BIGINT NOT NULL,
    gpus TEXT COLLATE "C",
    enlisted BIGINT NOT NULL,
    port BIGINT,
    outcome TEXT COLLATE "C",
    exit_code BIGINT,
    signal BIGINT,
    message TEXT COLLATE "C",
    ran_ms BIGINT,
    peak_mem BIGINT,
    cpu_us BIGINT,
    PRIMARY KEY (job, place, task, number, rank)
);

CREATE TABLE successors (node BIGINT PRIMARY KEY, record TEXT COLLATE "C" NOT NULL);

CREATE TABLE spent (
    job BIGINT NOT NULL,
    place BIGINT NOT NULL,
    first_task BIGINT NOT NULL,
    end_task BIGINT NOT NULL,
    number BIGINT NOT NULL,
    PRIMARY KEY (job, place, first_task, number)
);
