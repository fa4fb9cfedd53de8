-- What an attempt used, over all its processes: bytes at most, and microseconds. Null where its worker did not say.
ALTER TABLE attempts ADD COLUMN peak_mem INTEGER;
ALTER TABLE attempts ADD COLUMN cpu_us INTEGER;

-- Whether another node was left to try, so that failing to start uses up no retry. Null is no.
ALTER TABLE attempts ADD COLUMN may_move INTEGER;
