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
