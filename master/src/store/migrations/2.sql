-- What an attempt used, over all its processes: bytes at most, and microseconds. Null where its worker did not say.
ALTER TABLE attempts ADD COLUMN peak_mem INTEGER;
ALTER TABLE attempts ADD COLUMN cpu_us INTEGER;
