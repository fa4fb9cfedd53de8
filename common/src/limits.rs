//! The stated limits on input.

/// Tasks in one job, and frames in one range.
pub const MAX_TASKS: u64 = 10_000_000;
/// Frames in one job.
pub const MAX_FRAMES: u64 = 100_000_000;
/// Groups in one job.
pub const MAX_GROUPS: usize = 100_000;
/// The same in a job of calls.
pub const MAX_CALL_GROUPS: usize = 1000;
/// The pieces of one job's ranges, or of one selection, each of which takes memory of its own.
pub const MAX_RANGE_PIECES: u64 = 1_000_000;
/// Bytes in a selection's range.
pub const MAX_SELECTION_BYTES: usize = 1 << 20;
/// References to groups and jobs in one job.
pub const MAX_REFERENCES: usize = 1_000_000;
/// Bytes in all the texts of one job, once each group has its own lines, folder and environment.
pub const MAX_JOB_BYTES: usize = 160 << 20;
/// Bytes in a job file or line list.
pub const MAX_FILE_BYTES: usize = 128 << 20;
/// Bytes in a job file in TOML, which cannot be measured without being built in memory.
pub const MAX_TOML_BYTES: usize = 16 << 20;
/// Values in a job file or config, apart from input lines.
pub const MAX_VALUES: u64 = 3_000_000;
/// How many of those may be tables.
pub const MAX_TABLES: u64 = 500_000;
/// Bytes in a selector.
pub const MAX_SELECTOR_BYTES: usize = 4 << 10;
/// Bytes in all the selectors of one job.
pub const MAX_JOB_SELECTOR_BYTES: usize = 8 << 20;
/// A group's required selectors; and likewise its preferred ones, its licences and its provisioned values.
pub const MAX_NEEDS: usize = 100;
/// Labels that a worker gives its node; and likewise those that admins set or remove there.
pub const MAX_LABELS: usize = 1000;
/// Bytes in a YACS request.
pub const MAX_YACS_BYTES: usize = 1 << 20;
/// Bytes in the name of a job, group, licence or account, in a submit key, and in the reason for a drain.
pub const MAX_NAME_BYTES: usize = 1 << 10;
/// Bytes in a task's command and environment together, after expansion.
pub const MAX_LAUNCH_BYTES: usize = 2 << 20;
/// Bytes in one argument or one `NAME=VALUE`, after expansion. Linux passes nothing longer to a program.
pub const MAX_ARGUMENT_BYTES: usize = (128 << 10) - 1;
/// Bytes in a path, after expansion. Linux opens nothing longer.
pub const MAX_PATH_BYTES: usize = (4 << 10) - 1;
/// Bytes in one input line, or in a task's named values with their names, which must fit into a variable.
pub const MAX_LINE_BYTES: usize = 127 << 10;
/// Files that a group sends, that an attempt leaves, or that a task takes.
pub const MAX_LISTED_FILES: u64 = 1_000_000;
/// Their bytes together.
pub const MAX_LISTED_BYTES: u64 = 1 << 40;
/// Bytes in their listing.
pub const MAX_LISTING_BYTES: u64 = 256 << 20;
/// Paths that a group sends.
pub const MAX_SENT_PATHS: usize = 10_000;
/// Globs that it fetches.
pub const MAX_FETCH_GLOBS: usize = 100;
/// Tasks whose files are downloaded, or taken, at once.
pub const MAX_RESULTS: usize = 500_000;
/// Frames in one task.
pub const MAX_CHUNK: u32 = 100_000;
/// GPUs on one node.
pub const MAX_GPUS: u32 = 1024;
/// Nodes that one task takes.
pub const MAX_NODES: u32 = 1024;
/// Paid quota levels.
pub const LEVELS: usize = 5;
/// Bytes in the text that jobs' names are searched for.
pub const MAX_SEARCH_BYTES: usize = 200;
/// Jobs that one command steers.
pub const MAX_STEERED_JOBS: usize = 100_000;
/// Columns of a table, or names in a grid.
pub const MAX_COLUMNS: usize = 1000;
/// Bytes in the name of one.
pub const MAX_COLUMN_NAME_BYTES: usize = 100;
/// Values in a table, over all its rows.
pub const MAX_CELLS: usize = 20_000_000;
/// Bytes in the notes of one job.
pub const MAX_NOTES_BYTES: usize = 256 << 10;
/// Hooks that one job notifies.
pub const MAX_HOOKS: usize = 10;
