-- Files.


-- Pools.


-- Open jobs and their calls.

