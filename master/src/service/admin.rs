//! Requests about the cluster as a whole: status, nodes, usage, the config, backups and tokens.

use std::{io::Read, ops::Range, sync::Arc};

use allot_common::{
    failure::{Failure, FailureKind},
    limits::MAX_NAME_BYTES,
    refuse,
    states::{JobState, NodeState},
    units::{Milli, Moment, Span},
    view::{AccountView, PoolView, Role, StatusView, TokenView},
    when::period,
    wire::client::{NodeAction, Response, UsageFilter, UsageKey},
};
use allot_core::{effects::Answer, root::Command, settings::check_account};
use tokio::net::TcpListener;

use super::{Service, Sink, unexpected};
use crate::{
    clock::date_ms,
    cookies::{Claim, SIGNED_OUT},
    credentials::{Principal, role_name},
    store::{usage, write::Write},
};

const DEFAULT_PERIOD: Span = Span::seconds(30 * 86_400);
const USAGE_PAGE: usize = 1000;
const BACKUP_PAGE_BYTES: u64 = 1 << 20;

impl Service {
    pub(crate) async fn status(&self) -> Result<StatusView, Failure> {
        let mut nodes = self.nodes().await?;
        nodes.retain(|node| matches!(node.state, NodeState::Up | NodeState::Draining));
        let address =
            |listener: &TcpListener| listener.local_addr().map(|address| address.to_string()).unwrap_or_default();
        let mut status = StatusView {
            version: env!("CARGO_PKG_VERSION").into(),
            policy: self.setup.config.borrow().policy,
            listen: address(&self.setup.listener),
            http: self.setup.http.as_ref().map(|http| http.address.to_string()),
            yacs: self.setup.yacs.as_ref().map(address),
            started_at: Moment { ms: self.setup.clock.date_of(self.setup.clock.started_ms) },
            nodes: nodes.len() as u32,
            cpus: Milli(nodes.iter().map(|node| node.cpus.0).sum()),
            cpus_used: Milli(nodes.iter().map(|node| node.cpus_used.0).sum()),
            jobs: 0,
            blocked: 0,
            waiting: 0,
            paused: 0,
            running: 0,
            store_error: self.ring.health.borrow().cause().map(String::from),
        };
        self.ring.board.for_each(|summary| {
            status.jobs += 1;
            status.blocked += u64::from(summary.counts.blocked);
            let ready = if summary.state == JobState::Paused { &mut status.paused } else { &mut status.waiting };
            *ready += u64::from(summary.counts.waiting);
            status.running += u64::from(summary.counts.running);
        });
        Ok(status)
    }

    pub(super) async fn change_node(&self, by: &str, name: String, action: NodeAction) -> Result<(), Failure> {
        let words = match &action {
            NodeAction::Drain => format!("node drain {name}"),
            NodeAction::DrainFor(reason) if reason.len() > MAX_NAME_BYTES => {
                refuse!("the reason is past the limit of 1 KiB")
            }
            NodeAction::DrainFor(reason) => format!("node drain {name} --reason {reason}"),
            NodeAction::Resume => format!("node resume {name}"),
            NodeAction::Forget => format!("node forget {name}"),
            NodeAction::Label(changes) => {
                changes.iter().fold(format!("node label {name}"), |words, change| match change {
                    (key, Some(value)) => format!("{words} {key}={value}"),
                    (key, None) => format!("{words} {key}-"),
                })
            }
        };
        self.change(by, None, words, Command::Node(name, action)).await.map(drop)
    }

    pub(crate) async fn accounts(&self) -> Result<Vec<AccountView>, Failure> {
        match self.ring.ask(Command::Accounts).await? {
            Answer::Accounts(accounts) => Ok(accounts),
            other => Err(unexpected(&other)),
        }
    }

    pub(super) async fn pools(&self) -> Result<Vec<PoolView>, Failure> {
        let mut pools = match self.ring.ask(Command::Pools).await? {
            Answer::Pools(pools) => pools,
            other => return Err(unexpected(&other)),
        };
        // While the store works, a crash cannot undo what is shown.
        self.ring.caught_up().await;
        for moment in pools.iter_mut().flat_map(|pool| [&mut pool.last_error_at, &mut pool.retry_at]).flatten() {
            moment.ms = self.ring.clock.date_of(moment.ms);
        }
        Ok(pools)
    }

    pub(super) async fn usage(&self, filter: UsageFilter, sink: &mut impl Sink) -> Result<(), Failure> {
        self.ring.ask(Command::Accounts).await?;
        self.ring.caught_up().await;
        let now_ms = date_ms();
        let Range { start, end } = period(filter.since, filter.until, now_ms)?;
        let start = filter.since.map_or(end.min(now_ms).saturating_sub(DEFAULT_PERIOD.ms), |_| start);
        if filter.by == UsageKey::Account {
            let used = self.ring.store.read(move |db| usage::of_accounts(db, start..end)).await?;
            return sink.push(Response::Usage(used)).await;
        }
        let (period, by_job) = (start.min(now_ms)..end.min(now_ms), filter.by == UsageKey::Job);
        for page in self.ring.store.read(move |db| usage::of_users(db, period, by_job)).await?.chunks(USAGE_PAGE) {
            sink.push(Response::Spending(page.into())).await?;
        }
        Ok(())
    }

    pub(crate) async fn reload(&self, by: &str) -> Result<(), Failure> {
        let config = self.setup.options.read_config()?;
        if config.files != self.setup.config.borrow().files {
            refuse!("`files` changes only with a restart; stop the master, and move the files that it has there first");
        }
        self.change(by, None, "reload".into(), Command::Reload(Box::new(config.clone()))).await?;
        self.setup.config.send_replace(config);
        tracing::info!("the config was reloaded");
        Ok(())
    }

    pub(super) async fn backup(&self, sink: &mut impl Sink) -> Result<(), Failure> {
        let (dir, place) = (self.setup.dir.clone(), self.setup.place.clone());
        let copy = self.ring.store.read(move |db| {
            let copy = tempfile::Builder::new().prefix("backup-").tempfile_in(dir)?;
            place.back_up(db, copy.path())?;
            Ok(Arc::new(copy.into_file()))
        });
        let copy = copy.await?;
        loop {
            let (copy, mut page) = (copy.clone(), Vec::new());
            let read =
                tokio::task::spawn_blocking(move || copy.take(BACKUP_PAGE_BYTES).read_to_end(&mut page).map(|_| page));
            match read.await.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(page) if page.is_empty() => return Ok(()),
                Ok(page) => sink.push(Response::Bytes(page)).await?,
                Err(error) => {
                    return Err(Failure::new(
                        FailureKind::Unavailable,
                        format!("cannot read the copy of the store: {error}"),
                    ));
                }
            }
        }
    }

    pub(super) async fn create_token(&self, by: &str, role: Role, name: Option<String>) -> Result<Response, Failure> {
        self.check_writable()?;
        if let Role::Account(account) = &role {
            check_account(&self.setup.config.borrow(), account)?;
        }
        let (token, access) = self.credentials.issue(role, name, date_ms())?;
        let name = token.name.clone();
        self.ring.write(Write::Token(token));
        self.audit(by, None, format!("token create {name}")).await?;
        Ok(Response::Token { name, access: access.to_json() })
    }

    pub(super) fn sign_in_link(&self, who: &Principal) -> Result<Response, Failure> {
        let Some(http) = &self.setup.http else {
            refuse!("the master has no dashboard; start it without `--http off`")
        };
        if self.credentials.with_hash(&who.token.hash).is_none() {
            refuse!("a task's token cannot sign a browser in; use an account's access file");
        }
        let code = http.sign_ins.invite(&who.token.hash, date_ms())?;
        Ok(Response::SignIn(format!("{}/login?code={code}", http.url)))
    }

    pub(crate) async fn sign_out(&self, who: &Principal, claim: Claim) -> Result<(), Failure> {
        self.check_commits()?;
        self.ring.write(Write::Meta(SIGNED_OUT, self.credentials.cookies.sign_out(claim, date_ms())));
        self.audit(&who.token.name, None, "sign out".into()).await
    }

    pub(super) fn list_tokens(&self) -> Response {
        let views = self.credentials.list().into_iter().map(|token| TokenView {
            name: token.name,
            role: role_name(&token.role).into(),
            account: if let Role::Account(account) = token.role { Some(account) } else { None },
            created_at: Moment { ms: token.created_ms },
        });
        Response::Tokens(views.collect())
    }

    pub(super) async fn revoke_token(&self, by: &str, name: String) -> Result<(), Failure> {
        self.check_commits()?;
        let holder = self.credentials.find(&name)?;
        self.ring.write(Write::Revoke(name.clone()));
        self.audit(by, None, format!("token revoke {name}")).await?;
        self.credentials.revoke(&holder);
        Ok(())
    }
}
