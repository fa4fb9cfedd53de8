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
