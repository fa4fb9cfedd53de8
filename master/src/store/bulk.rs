//! Statements that are run for row after row, described by their columns so that a store can merge a run of them.

/// An `INSERT` or an `UPDATE` of one row. Its parameters are its keys, and then its other columns.
#[derive(Clone)]
pub(crate) struct Bulk {
    pub(super) table: String,
    /// The columns that find the row to update. An `INSERT` has none.
    pub(super) keys: Vec<String>,
    pub(super) columns: Vec<String>,
    pub(super) for_one_row: String,
    /// The same with `?1` for `$1`, which SQLite binds without looking names up.
    pub(super) numbered: String,
}

impl Bulk {
    pub(super) fn insert(table: &str, columns: &[impl ToString]) -> Self {
        let columns = Vec::from_iter(columns.iter().map(ToString::to_string));
        let sql = |mark: char| {
            let values = Vec::from_iter((1..=columns.len()).map(|at| format!("{mark}{at}")));
            format!("INSERT INTO {table} ({}) VALUES ({})", columns.join(", "), values.join(", "))
        };
        Self { table: table.into(), keys: Vec::new(), for_one_row: sql('$'), numbered: sql('?'), columns }
    }

    pub(super) fn update(table: &str, keys: &[&str], columns: &[&str]) -> Self {
        let sql = |mark: char| {
            let all =
                Vec::from_iter(keys.iter().chain(columns).zip(1..).map(|(name, at)| format!("{name} = {mark}{at}")));
            let (tests, changes) = all.split_at(keys.len());
            format!("UPDATE {table} SET {} WHERE {}", changes.join(", "), tests.join(" AND "))
        };
        let [keys, columns] = [keys, columns].map(|names| names.iter().map(ToString::to_string).collect());
        Self { table: table.into(), keys, columns, for_one_row: sql('$'), numbered: sql('?') }
    }
}
