//! Running the commands of pools, each on a thread of its own.

use std::{
    env,
    io::{Read, Seek, SeekFrom},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{self, Path},
    process::{Command, Stdio},
    time::Instant,
};

use allot_common::{
    net::access::WORKER_ACCESS,
    pools::node_name,
    text::{printable, without_bom},
};
use allot_core::{
    effects::Message,
    pools::{Action, Errand, PoolsMessage},
};
use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::oneshot;

use crate::service::Service;

/// How much of the end of a failed command's standard error is shown.
const SHOWN_BYTES: u64 = 300;
const MAX_LISTING_BYTES: u64 = 16 << 20;

/// Runs errands for as long as it is polled. Those under way then go on, unheard.
pub(crate) async fn run_all(service: &Service) {
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            () = service.ring.has_errands.notified() => {
                running.extend(service.ring.errands.lock().drain(..).map(|errand| on_own_thread(service, errand.into())));
            }
            Some((errand, result)) = running.next() => {
                service.ring.send(Message::Pools(PoolsMessage::Done(errand, result)));
            }
        }
    }
}

async fn on_own_thread(service: &Service, errand: Box<Errand>) -> (Box<Errand>, Result<Vec<String>, String>) {
    // A master that has lost its lock must start nothing that its successor cannot know of.
    service.ring.store.assured().await;
    let ((sender, result), copy, dir) = (oneshot::channel(), errand.clone(), service.setup.dir.clone());
    let hides_aws = service.setup.objects.is_bucket();
    std::thread::Builder::new().name("pool".into()).spawn(move || sender.send(run(&copy, &dir, hides_aws)).ok()).ok();
    let result = result.await.context("got no thread").flatten();
    (errand, result.map_err(|error| printable(&format!("{error:#}")).into()))
}

/// Gives the words that a `list` printed.
fn run(errand: &Errand, dir: &Path, hides_aws: bool) -> Result<Vec<String>> {
    // Files and not pipes, so that nothing waits for what a command leaves running.
    let scratch = || tempfile::tempfile().context("got no temporary file");
    let (mut output, mut errors, limit) = (scratch()?, scratch()?, errand.config.command_timeout);
    let (mut command, started) = (command(errand, &path::absolute(dir)?)?, Instant::now());
    // Workers, and so tasks, may inherit a command's variables, and these open every account's files.
    for (name, _) in env::vars_os().filter(|(name, _)| hides_aws && name.as_encoded_bytes().starts_with(b"AWS_")) {
        command.env_remove(name);
    }
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
    let status = command.status().context("needs the program `timeout`")?;
    if !status.success() {
        ensure!(started.elapsed() < limit.duration(), "took longer than the command_timeout of {limit}");
        let mut said = Vec::new();
        errors.seek(SeekFrom::Start(errors.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
        errors.take(SHOWN_BYTES).read_to_end(&mut said)?;
        let said = Vec::from_iter(String::from_utf8_lossy(&said).split_whitespace().map(String::from)).join(" ");
        let how = status
            .signal()
            .map_or(format!("exited with {}", status.code().unwrap_or(0)), |it| format!("got signal {it}"));
        bail!("{how}{}{said}", if said.is_empty() { "" } else { ": " });
    }
    let mut printed = Vec::new();
    if errand.action == Action::List {
        ensure!(output.metadata()?.len() <= MAX_LISTING_BYTES, "printed more than 16 MiB");
        output.rewind().and_then(|()| output.read_to_end(&mut printed))?;
    }
    Ok(without_bom(&String::from_utf8_lossy(&printed)).split_whitespace().map(String::from).collect())
}

fn command(Errand { pool, config, action }: &Errand, dir: &Path) -> Result<Command> {
    let (words, number) = match *action {
        Action::Start(number) => (&config.start, Some(number)),
        Action::Stop(number) => (&config.stop, Some(number)),
        Action::List => (&config.list, None),
    };
    // This keeps the limit even if the master dies, which the next one counts on. It kills its whole process group.
    let mut command = Command::new("timeout");
    command
        .args(["-s", "KILL", &config.command_timeout.duration().as_secs_f64().to_string()])
        .args(words)
        .process_group(0);
    for own in ["ALLOT_DIR", "ALLOT_ACCESS", "ALLOT_STORE", "ALLOT_NODE"] {
        command.env_remove(own);
    }
    command.env("ALLOT_POOL", pool).env("ALLOT_POOL_DIR", dir.join("pools").join(pool));
    let node = number.map(|number| node_name(pool, number));
    command.envs(node.as_ref().map(|node| ("ALLOT_NODE", node)));
    if let (Action::Start(_), Some(node)) = (action, &node) {
        let amounts = [
            ("ALLOT_CPUS", config.cpus.0.div_ceil(1000)),
            ("ALLOT_MEM", config.mem.map_or(0, |size| size.bytes)),
            ("ALLOT_GPUS", config.gpus.into()),
            ("ALLOT_LIFETIME", config.lifetime.map_or(0, |span| span.ms.div_ceil(1000))),
        ];
        command.envs(amounts.map(|(name, amount)| (name, amount.to_string())));
        command
            .env("ALLOT_ACCESS", dir.join(WORKER_ACCESS))
            .env("ALLOT_WORKER_FLAGS", config.worker_flags(node).join(" "));
        command.env("ALLOT_PROGRAM", env::current_exe()?.with_file_name("allot"));
    }
    Ok(command)
}
