//! `allot exec`: runs a program inside a running attempt, and stands in for it. `allot rsh` is the same for mpirun.

use std::process::ExitCode;

use allot_client::{
    output::{note, print_json},
    remote::{Printer, Remote, Signaller},
    terminal,
};
use allot_common::{
    net::interrupts::is_under_nohup,
    options::variable,
    plan::Selection,
    refuse,
    text::excerpt,
    transcript::Transcript,
    wire::exec::{Exec, ExecEnding, Program},
};
use futures_util::future::select_all;
use nix::sys::signal::Signal::{self, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use tokio::signal::unix::{self, SignalKind};

use crate::context::{Context, Exit, JobRef};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job's id, or last
    job: JobRef,
    /// The task's index [default: the only one that is running]
    #[arg(allow_negative_numbers = true)]
    task: Option<i64>,
    /// The task's group
    #[arg(long)]
    group: Option<String>,
    /// Which of the task's nodes, from 0
    #[arg(long, value_name = "R", default_value_t = 0)]
    rank: u32,
    /// Give it a terminal, as a shell or a full-screen program needs
    #[arg(long, conflicts_with = "json")]
    pty: bool,
    /// Run in this folder, as seen from the task's
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Set a variable; a name alone copies its value from here
    #[arg(long, value_name = "K[=V]")]
    env: Vec<String>,
    /// The program and its arguments, passed as given, with no shell
    #[arg(value_name = "PROGRAM", last = true, required = true)]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct RshArgs {
    /// One of the addresses in ALLOT_HOSTS
    host: String,
    /// Words that are joined with spaces, and given to sh
    #[arg(value_name = "COMMAND", trailing_var_arg = true, allow_hyphen_values = true, required = true)]
    words: Vec<String>,
}

/// `allot rsh`: an exec in the caller's own gang, asked for as of rsh.
pub(crate) async fn rsh(RshArgs { host, words }: RshArgs, cx: &Context) -> Exit {
    let [Ok(job), Ok(group), Ok(task), Ok(hosts)] =
        ["ALLOT_JOB", "ALLOT_GROUP", "ALLOT_TASK", "ALLOT_HOSTS"].map(std::env::var)
    else {
        refuse!("this works only inside a task with --nodes; from outside, use `allot exec --rank`")
    };
    let Some(rank) = hosts.split(',').position(|member| member == host) else {
        refuse!("`{}` is not among this gang's hosts, which are {}", excerpt(&host), excerpt(&hosts))
    };
    let (job, task, command) =
        (job.parse()?, Some(task.parse()?), vec!["/bin/sh".into(), "-c".into(), words.join(" ")]);
    run(Args { job, task, group: Some(group), rank: rank as u32, pty: false, cwd: None, env: Vec::new(), command }, cx)
        .await
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let env = args.env.iter().map(|entry| variable(entry, |name| Ok(std::env::var(name).ok())));
    let program = Program { env: env.collect::<Result<_, _>>()?, command: args.command, cwd: args.cwd };
    program.check()?;
    let exec = Exec {
        selection: Selection { group: args.group, tasks: args.task.map(|task| task.to_string()) },
        rank: args.rank,
        program: Some(program),
        terminal: args.pty.then(terminal::describe),
        ..Exec::default()
    };
    let (client, job) = cx.open(args.job).await?;
    let mut remote = Remote::new(client, job, exec)?;
    let (mut printer, mut transcript) = (Printer::new(args.pty), Transcript::default());
    let signaller = (!args.pty).then(|| remote.signaller());
    let show = async |output| if cx.json { Ok(transcript.add(output)?) } else { printer.print(output).await };
    let ending = tokio::select! {
        biased;
        signal = pass_signals(signaller) => ExecEnding { signal: Some(signal? as i32), ..ExecEnding::default() },
        ending = remote.attend(show) => ending?,
    };
    drop(printer);
    let code = ending.code();
    match cx.json {
        true => print_json(&transcript.into_view(ending))?,
        false => ending.message.into_iter().for_each(note),
    }
    Ok(ExitCode::from(code))
}

/// Passes signals on, and gives the first that should end this command instead: one that cannot be passed on, a
/// hang-up, or a second request to stop.
pub(super) async fn pass_signals(to: Option<Signaller>) -> anyhow::Result<Signal> {
    let hang_up = (!is_under_nohup()).then_some(SIGHUP);
    let kinds = Vec::from_iter([SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM].into_iter().chain(hang_up));
    let listeners = kinds.iter().map(|kind| unix::signal(SignalKind::from_raw(*kind as i32)));
    let (mut listeners, mut was_asked_to_stop) = (listeners.collect::<Result<Vec<_>, _>>()?, false);
    loop {
        let signal = kinds[select_all(listeners.iter_mut().map(|listener| Box::pin(listener.recv()))).await.1];
        let asks_to_stop = matches!(signal, SIGINT | SIGTERM);
        let ends = signal == SIGHUP || (asks_to_stop && std::mem::replace(&mut was_asked_to_stop, true));
        if ends || !to.as_ref().is_some_and(|to| to.send(signal as i32)) {
            return Ok(signal);
        }
    }
}
