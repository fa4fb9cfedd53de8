//! The clients that reach into attempts: who is let in, and what happens when one leaves or stays away.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::AttemptId,
    states::{Outcome, Phase},
    units::Span,
    wire::exec::{Call, ExecId},
};

use crate::{
    attempts::{Attempts, StopReason},
    effects::Effect,
    executor::{ExecNews, ExecStep, Instruction},
    time::{Uptime, earliest},
};

/// How long a client has to come, or to come back. It counts only while the worker has a master.
const CLIENT_PATIENCE: Span = Span::seconds(60);

#[derive(Default)]
pub(crate) struct Execs {
    open: BTreeMap<ExecId, Open>,
    /// The attempts whose program waits for a client's input, and until when.
    unattended: BTreeMap<AttemptId, Uptime>,
}

struct Open {
    /// Its process is the task's own.
    is_own: bool,
    /// Its process has ended, or has had all the input that it needs the client for.
    settled: bool,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Connected,
    /// The client has until then.
    Awaited(Uptime),
    /// The process has been hung up on, and is killed then.
    Deserted(Uptime),
}

impl Execs {
    /// An attempt has come whose program waits for a client.
    pub(crate) fn expect(&mut self, attempt: AttemptId, now: Uptime) {
        self.unattended.insert(attempt, now + CLIENT_PATIENCE.duration());
    }

    /// The worker has a master again. So far no client could have come.
    pub(crate) fn renew_patience(&mut self, now: Uptime) {
        let until = now + CLIENT_PATIENCE.duration();
        self.unattended.values_mut().for_each(|due| *due = until);
        for open in self.open.values_mut().filter(|open| matches!(open.stage, Stage::Awaited(_))) {
            open.stage = Stage::Awaited(until);
        }
    }

    pub(crate) fn take_call(&mut self, call: Arc<Call>, attempts: &Attempts, now: Uptime, effects: &mut Vec<Effect>) {
        let (id, is_own) = (call.id(), call.exec.program.is_none());
        let refuse = |kind, why: &str| ExecStep::Refuse(call.secret.clone(), Failure::new(kind, why));
        let step = match (self.open.get(&id).map(|open| open.stage), attempts.phase(id.attempt)) {
            (Some(Stage::Connected | Stage::Awaited(_)), _) => ExecStep::Reconnect(call.secret.clone()),
            (stage, _) if stage.is_some() || call.exec.resumes.is_some() => refuse(
                FailureKind::Unavailable,
                "the process is gone: the connection was lost for too long, or its worker was restarted",
            ),
            (_, None | Some(Phase::Stopping | Phase::Fetching)) => {
                refuse(FailureKind::NotFound, "the attempt has ended, or is being stopped")
            }
            (_, Some(Phase::Queued)) => refuse(FailureKind::Unreachable, "the attempt waits for another's --setup"),
            _ if is_own && self.unattended.remove(&id.attempt).is_none() => {
                refuse(FailureKind::BadInput, "the task takes no input, or takes it from another client")
            }
            _ => {
                let stage = Stage::Awaited(now + CLIENT_PATIENCE.duration());
                self.open.insert(id, Open { is_own, settled: false, stage });
                ExecStep::Open(call.clone())
            }
        };
        instruct(id, step, effects);
    }

    pub(crate) fn take_news(
        &mut self,
        id: ExecId,
        news: ExecNews,
        attempts: &mut Attempts,
        now: Uptime,
        effects: &mut Vec<Effect>,
    ) {
        let Some(open) = self.open.get_mut(&id) else { return };
        match (news, open.stage) {
            (ExecNews::Settled, Stage::Deserted(_)) => self.close(id, effects),
            (ExecNews::Settled, _) => open.settled = true,
            (_, Stage::Deserted(_)) | (ExecNews::Disconnected, Stage::Awaited(_)) => {}
            (ExecNews::Connected, _) => open.stage = Stage::Connected,
            (ExecNews::Disconnected, _) => open.stage = Stage::Awaited(now + CLIENT_PATIENCE.duration()),
            (ExecNews::Left, _) => self.desert(id, attempts, now, effects),
        }
    }

    /// Ends what cannot go on without its client. A task is stopped rather than shown a false end of its input.
    fn desert(&mut self, id: ExecId, attempts: &mut Attempts, now: Uptime, effects: &mut Vec<Effect>) {
        let Some(open) = self.open.get_mut(&id) else { return };
        if open.settled {
            self.close(id, effects);
        } else if open.is_own {
            let reason =
                StopReason::new(Outcome::Failed, "its input was cut off: the `allot run` that gave it has gone");
            attempts.stop(id.attempt, &reason, false, now, effects);
            self.close(id, effects);
        } else {
            open.stage = Stage::Deserted(now + attempts.grace);
            instruct(id, ExecStep::HangUp, effects);
        }
    }

    fn close(&mut self, id: ExecId, effects: &mut Vec<Effect>) {
        self.open.remove(&id);
        instruct(id, ExecStep::Close, effects);
    }

    pub(crate) fn next_due(&self, is_joined: bool) -> Option<Uptime> {
        let unattended = self.unattended.values().copied().min().filter(|_| is_joined);
        earliest(self.open.values().map(|open| open.due(is_joined)).chain([unattended]))
    }

    pub(crate) fn keep_time(
        &mut self,
        is_joined: bool,
        attempts: &mut Attempts,
        now: Uptime,
        effects: &mut Vec<Effect>,
    ) {
        for (attempt, _) in self.unattended.extract_if(.., |_, due| is_joined && *due <= now) {
            let why = format!(
                "it takes its input from the `allot run` that submitted it, which did not come in {CLIENT_PATIENCE}"
            );
            attempts.stop(attempt, &StopReason::new(Outcome::Failed, why), false, now, effects);
        }
        let due = self.open.iter().filter(|(_, open)| open.due(is_joined).is_some_and(|due| due <= now));
        for (id, stage) in Vec::from_iter(due.map(|(id, open)| (*id, open.stage))) {
            if let Stage::Deserted(_) = stage {
                instruct(id, ExecStep::Kill, effects);
                self.close(id, effects);
            } else {
                self.desert(id, attempts, now, effects);
            }
        }
    }
}

impl Open {
    fn due(&self, is_joined: bool) -> Option<Uptime> {
        match self.stage {
            Stage::Connected => None,
            Stage::Awaited(until) => is_joined.then_some(until),
            Stage::Deserted(at) => Some(at),
        }
    }
}

fn instruct(id: ExecId, step: ExecStep, effects: &mut Vec<Effect>) {
    effects.push(Effect::Execute(Instruction::Exec(id, step)));
}
