//! Who may ask what.

use allot_common::{
    failure::{Failure, FailureKind},
    spec::JobSpec,
    view::{JobView, Role},
    wire::client::Request,
};

use super::Service;
use crate::credentials::Principal;

impl Service {
    /// Refuses what a token may not do, and requests about jobs that do not exist. A submission that names no
    /// account gets the token's.
    pub(super) async fn authorize(&self, who: &Principal, request: &mut Request) -> Result<(), Failure> {
        let role = &who.token.role;
        if *role == Role::Worker {
            return deny("a worker token may only be a worker");
        }
        match request {
            Request::Submit { spec, .. } | Request::Vet(spec) => claim(role, spec),
            Request::Tasks(job, _)
            | Request::Grid(job, _)
            | Request::Ranges(job, ..)
            | Request::Logs(job, _)
            | Request::Tail(job, ..)
            | Request::Printed(job, _)
            | Request::Steer(job, _)
            | Request::Forget(job)
            | Request::Calls(job, ..)
            | Request::Results(job, ..)
            | Request::Exec(job, _)
            | Request::Why(job) => check_owner(who, &self.job(*job).await?),
            // Each of its jobs is checked in turn.
            Request::SteerMany(_) => Ok(()),
            Request::LastJob
            | Request::Jobs(_)
            | Request::Job(_)
            | Request::Wait(_)
            | Request::Nodes
            | Request::Accounts
            | Request::Usage(_)
            | Request::ShowNode(_)
            | Request::Limits
            | Request::Files
            | Request::Pools
            | Request::SignIn
            | Request::Status => Ok(()),
            Request::Node(..)
            | Request::Reload
            | Request::Backup
            | Request::CreateToken { .. }
            | Request::Tokens
            | Request::RevokeToken(_)
            | Request::Audit { .. } => {
                if *role == Role::Admin {
                    Ok(())
                } else {
                    deny("this needs an admin token")
                }
            }
        }
    }
}

/// Whether a token may steer a job, and read its commands and output.
pub(super) fn owns(who: &Principal, job: &JobView) -> bool {
    who.token.role == Role::Admin || matches!(&who.token.role, Role::Account(account) if *account == job.account)
}

pub(super) fn check_owner(who: &Principal, job: &JobView) -> Result<(), Failure> {
    if owns(who, job) { Ok(()) } else { deny(&format!("job {} belongs to account {}", job.id, job.account)) }
}

fn claim(role: &Role, spec: &mut JobSpec) -> Result<(), Failure> {
    match role {
        Role::Account(own) if spec.account.get_or_insert_with(|| own.clone()) != own => {
            deny(&format!("this token submits only to account {own}"))
        }
        _ => Ok(()),
    }
}

fn deny(why: &str) -> Result<(), Failure> {
    Err(Failure::new(FailureKind::Denied, format!("access refused: {why}")))
}
