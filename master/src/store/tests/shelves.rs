//! The index of old jobs changes no answer, and spares the reading.

use allot_common::{
    ids::JobId,
    states::{JobState, Outcome},
    wire::{client::JobFilter, worker::Ending},
};
use allot_core::record::Record;

use super::{
    fixture::{Open, on_each_store},
    records::{attempt, checkpoint, id, job, node},
};
use crate::store::{
    search, shelves, usage,
    write::{Write, commit},
};

const START_MS: u64 = 1 << 41;

/// Three shelves and a bit, with few jobs on each. Job 1500 differs from the others in every way.
fn stock(open: &mut Open) {
    open.commit([node(0, "usual"), node(1, "rare")]);
    open.commit((100..3300).step_by(100).flat_map(|job_id| {
        let ending = Ending::plain(Outcome::Succeeded, 0);
        let run = [Record::Started(attempt(id(job_id, 0))), Record::Ended(id(job_id, 0), START_MS + 4000, ending)];
        [job(job_id, &[])].into_iter().chain(run).chain([checkpoint(JobId(job_id), JobState::Succeeded, 0, false)])
    }));
    for sql in [
        "UPDATE jobs SET submitted_at = submitted_at + id",
        "UPDATE attempts SET started_at = started_at + 10 * job, ended_at = ended_at + 10 * job",
        "UPDATE jobs SET name = 'Étude 5%', submitted_by = 'a_b', account = 'lab', state = 'failed' WHERE id = 1500",
        "UPDATE attempts SET node = 1 WHERE job = 1500",
    ] {
        open.db.transaction(|db| db.execute(sql, &[])).unwrap();
    }
}

/// Claims and reads the shelves that are due, and gives what is left to write.
fn read_due(open: &mut Open) -> Vec<Write> {
    let due = shelves::due(&mut *open.db).unwrap();
    commit(&mut *open.db, &[Write::Shelving(due.clone())], false).unwrap();
    let summaries = due.into_iter().map(|shelf| shelves::summary(&mut *open.db, shelf).unwrap().unwrap());
    summaries.map(|summary| Write::Shelved(Box::new(summary))).collect()
}

fn found(open: &mut Open) -> Vec<Vec<u64>> {
    let (all, text) = (JobFilter::default, |text: &str| Some(text.to_string()));
    let filters = [
        JobFilter { name: text("éTUDE 5%"), ..all() },
        JobFilter { user: text("a_b"), ..all() },
        JobFilter { account: text("lab"), ..all() },
        JobFilter { node: text("rare"), ..all() },
        JobFilter { states: vec![JobState::Failed, JobState::Running], ..all() },
    ];
    let searches =
        filters.map(|filter| (filter, 0..u64::MAX)).into_iter().chain([(all(), START_MS + 1500..START_MS + 1600)]);
    let pages = searches.map(|(filter, period)| search::jobs(&mut *open.db, &filter, period, u64::MAX, 10).unwrap().0);
    pages.map(|page| page.iter().map(|job| job.id.0).collect()).collect()
}

fn spent(open: &mut Open) -> String {
    let periods = [0..u64::MAX >> 2, START_MS + 12_000..START_MS + 26_000, START_MS + 4500..START_MS + 11_001, 0..9];
    let views = periods
        .map(|period| [false, true].map(|by_job| usage::of_users(&mut *open.db, period.clone(), by_job).unwrap()));
    format!("{views:.3?}")
}

#[test]
fn answers_are_the_same_and_other_shelves_are_not_read() {
    on_each_store(|mut open| {
        stock(&mut open);
        let before = (found(&mut open), spent(&mut open));
        assert_eq!(before.0, [[1500]; 6]);
        let writes = read_due(&mut open);
        commit(&mut *open.db, &writes, false).unwrap();
        assert_eq!((writes.len(), shelves::due(&mut *open.db).unwrap()), (3, vec![]));
        assert_eq!((found(&mut open), spent(&mut open)), before);

        // Behind the store's back, so that only a search that reads this shelf would find it.
        let sql =
            "UPDATE jobs SET name = 'étude 5%', submitted_by = 'a_b', account = 'lab', state = 'failed' WHERE id = 500";
        open.db.transaction(|db| db.execute(sql, &[])).unwrap();
        assert_eq!(found(&mut open), before.0);
    });
}

#[test]
fn a_job_that_is_revived_or_forgotten_undoes_its_shelf_even_while_that_is_read() {
    for is_filled_first in [true, false] {
        on_each_store(|mut open| {
            stock(&mut open);
            let mut writes = read_due(&mut open);
            let changes = [checkpoint(JobId(2500), JobState::Running, 0, true), Record::Forget(JobId(1500))];
            let at = if is_filled_first { writes.len() } else { 0 };
            writes.splice(at..at, changes.map(Write::Record));
            commit(&mut *open.db, &writes, false).unwrap();
            assert_eq!((found(&mut open).concat(), shelves::due(&mut *open.db).unwrap()), (vec![2500], vec![1]));
            assert!(!spent(&mut open).contains("a_b"));
        });
    }
}
