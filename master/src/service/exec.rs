//! Connecting a client to a running attempt: finding it, calling its worker, and the audit entry.

use std::{sync::Arc, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::{AttemptId, JobId},
    net::connection::Connection,
    plan::Plan,
    refuse,
    states::TaskState,
    text::shortened,
    wire::exec::{Call, Exec},
};
use allot_core::root::Command;
use tokio::time::timeout;

use super::{
    Service,
    rights::check_owner,
    tasks::{States, stretches},
};
use crate::{credentials::Principal, store::whereabouts};

/// How long a worker has to answer a call. The client then asks again.
const PICKUP_PATIENCE: Duration = Duration::from_secs(15);

impl Service {
    /// The attempt, and the connection that its worker has dialled for this exec.
    pub(crate) async fn exec(
        &self,
        who: &Principal,
        job: JobId,
        exec: Exec,
    ) -> Result<(AttemptId, Connection), Failure> {
        self.ring.store.assured().await;
        check_owner(who, &self.job(job).await?)?;
        exec.program.iter().try_for_each(|program| program.check())?;
        let (attempt, action) = match exec.resumes {
            Some(attempt) => (AttemptId { job, ..attempt }, None),
            None => self.find_attempt(job, &exec).await.map(|(attempt, action)| (attempt, Some(action)))?,
        };
        let rank = exec.rank;
        let node = self.ring.store.read(move |db| whereabouts::node_of_rank(db, attempt, rank)).await?;
        let node =
            node.ok_or_else(|| Failure::new(FailureKind::NotFound, format!("the attempt has no rank {rank}")))?;

        let expected = self.switchboard.expect()?;
        let call = Command::Call(node, Arc::new(Call { secret: expected.secret.clone(), attempt, exec }));
        let connect = async {
            // The process starts only on a word from the client, and so after the entry is committed.
            match action {
                Some(action) => self.change(&who.token.name, Some(job), action, call).await?,
                None => self.ring.ask(call).await?,
            };
            expected.pickup().await
        };
        let late = |_| Failure::new(FailureKind::Unreachable, "the attempt's worker has not answered");
        Ok((attempt, timeout(PICKUP_PATIENCE, connect).await.map_err(late)??))
    }

    /// The attempt that a new exec means, and the exec as the audit record words it.
    async fn find_attempt(&self, job: JobId, exec: &Exec) -> Result<(AttemptId, String), Failure> {
        let (plan, states) = self.states(job).await?;
        let (group_id, position) = running_task(job, &plan, &states, exec)?;
        let group = &plan.groups[group_id as usize];
        let task = format!("{}[{}]", group.spec.name, group.layout.index(position));
        if group.spec.launch.command.is_empty() {
            refuse!("task {task} of job {job} only sleeps, so there is nothing to run a program in");
        }
        let attempt = self.ring.store.read(move |db| whereabouts::running(db, job, group_id, position)).await?;
        let ended = || Failure::new(FailureKind::NotFound, format!("task {task} of job {job} has just ended"));
        let action = match &exec.program {
            Some(program) => {
                let command = program.command.join(" ");
                let folder = program.cwd.iter().map(|cwd| format!(" --cwd {cwd}"));
                let options = String::from_iter(folder.chain(program.env.keys().map(|name| format!(" --env {name}"))));
                let [options, command] = [&options, &command].map(|text| shortened(text, 1000));
                format!("exec {task} --rank {}{options} -- {command}", exec.rank)
            }
            None => format!("give input to {task}"),
        };
        Ok((attempt.ok_or_else(ended)?, action))
    }
}

/// The group and position of the one selected task that runs.
fn running_task(job: JobId, plan: &Plan, states: &States, exec: &Exec) -> Result<(u32, u32), Failure> {
    let selected = plan.select(&exec.selection)?;
    let running = stretches(&selected, states).filter(|(.., state)| *state == TaskState::Running);
    let running = running.flat_map(|(group_id, range, _)| range.map(move |position| (group_id, position)));
    let why = match (&Vec::from_iter(running.take(2))[..], &Vec::from_iter(stretches(&selected, states).take(2))[..]) {
        ([task], _) => return Ok(*task),
        ([], [(_, range, state)]) if range.len() == 1 => format!("the task of job {job} is not running: it is {state}"),
        ([], _) => format!("no such task of job {job} is running"),
        _ => refuse!(
            "several tasks of job {job} are running; give one's index, and its --group if need be, \
             from `allot tasks {job} --state running`"
        ),
    };
    Err(Failure::new(FailureKind::NotFound, why))
}
