//! `--dependency`, as the jobs that a group waits for.

use allot_client::client::Client;
use allot_common::{
    spec::{GroupSpec, Upstream},
    wire::client::JobFilter,
};
use anyhow::{Result, anyhow, bail};

use super::records::{self, Job, State, Wanted};
use crate::{program::user, syntax::ids::Target};

struct Condition<'a> {
    kind: &'a str,
    job: Job,
    /// It is about some elements only.
    is_partial: bool,
    /// Whether it is known to hold, or never to.
    verdict: Option<bool>,
}

async fn condition<'a>(client: &mut Client, kind: &'a str, id: &str) -> Result<Condition<'a>> {
    if id.contains('+') {
        bail!("Allot does not support a delay in --dependency");
    }
    let problem = || anyhow!("Job dependency problem: there is no job {id}");
    let target = Target::read(id).ok_or_else(problem)?;
    let job = Job::fetch(client, target.job).await?.ok_or_else(problem)?;
    let is_partial = target.elements.is_some();
    let found = job.records(client, &Wanted { elements: target.elements, ..Wanted::ALL }).await?;
    let has_ended = found.iter().all(|record| record.state.has_ended());
    let succeeded = found.iter().all(|record| record.state == State::Completed);
    let verdict = match kind {
        _ if found.is_empty() => return Err(problem()),
        "after" => found.iter().all(|record| record.state != State::Pending).then_some(true),
        "afterany" => has_ended.then_some(true),
        "afterok" => has_ended.then_some(succeeded),
        "afternotok" => has_ended.then_some(!succeeded),
        "aftercorr" => succeeded.then_some(true),
        _ => bail!("Job dependency problem: Allot does not support the type `{kind}`"),
    };
    Ok(Condition { kind, job, is_partial, verdict })
}

/// Makes a group of the job with this name wait.
pub(crate) async fn apply(client: &mut Client, text: &str, name: &str, group: &mut GroupSpec) -> Result<()> {
    let (mut conditions, is_either) = (Vec::new(), text.contains('?'));
    for item in text.split([',', '?']).filter(|item| !item.is_empty() && *item != "0") {
        if item == "singleton" && !is_either {
            let (filter, me) = (JobFilter { states: records::UNFINISHED.into(), ..JobFilter::default() }, user());
            let namesakes = records::jobs(client, filter, |view| view.name == name).await?;
            group
                .after_any
                .extend(namesakes.iter().filter(|job| job.user() == me).map(|job| Upstream::Job(job.view.id)));
            continue;
        }
        // A bare id is an old way to write afterany, and after a comma it goes on with the type before it.
        let (kind, ids) =
            item.split_once(':').unwrap_or((conditions.last().map_or("afterany", |it: &Condition| it.kind), item));
        for id in ids.split(':') {
            conditions.push(condition(client, kind, id).await?);
        }
    }
    if is_either && conditions.iter().any(|it| it.verdict == Some(true)) {
        return Ok(());
    }
    group.either = is_either && conditions.len() > 1;
    for Condition { kind, job, is_partial, .. } in conditions.into_iter().filter(|it| it.verdict != Some(true)) {
        let list = match kind {
            _ if is_partial && job.view.tasks.total() > 1 => {
                bail!(
                    "Allot does not support waiting for a part of an array; name job {}, or use aftercorr",
                    job.view.id
                )
            }
            "afterok" => &mut group.after,
            "afterany" => &mut group.after_any,
            "afternotok" => &mut group.after_failure,
            "aftercorr" => &mut group.after_each,
            _ => &mut group.after_start,
        };
        list.push(Upstream::Job(job.view.id));
    }
    Ok(())
}
