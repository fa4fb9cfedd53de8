//! What a worker starts for a batch script, a step's task or an allocation. The first two set their surroundings up as
//! Slurm would, and then become the user's program. Their orders come in variables, which listings do not show.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::{fs::OpenOptionsExt, process::CommandExt},
    path::Path,
    process::{self, Command, ExitCode},
};

use allot_client::client::block_on;
use allot_common::ids::JobId;
use anyhow::{Context, Result, bail};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, getgid, getuid};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    habits::Habits,
    ledger,
    reach::{on_path, provide_commands},
};
use crate::{
    job::{
        environment::{Allocation, Variables, count_threads, describe_booking, is_local, set},
        records::{self, Job, Wanted},
    },
    program::{self, Complaint, Exit, say, variable},
    syntax::{
        getopt::Given,
        pattern::{self, Subject},
    },
};

const PREFIX: &str = "ALLOT_SLURM_ORDER_";
/// Linux passes on no variable of 128 KiB.
const PIECE_BYTES: usize = 100_000;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').remove(b'\n');
/// What a process has from its node, whatever is exported.
const BASICS: [&str; 5] = ["PATH", "HOME", "USER", "LOGNAME", "SHELL"];
/// Jobs that share a node would otherwise bind their MPI ranks to the same first cores.
const UNBOUND: [&str; 2] = ["OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"];

/// Leaves a process behind that adds Slurm's last line to a script's output, if the job is stopped.
const EPITAPH: &str = r#"
    stopped() {
        [ "$ALLOT_DEADLINE" ] && [ "$(date +%s)" -ge "$ALLOT_DEADLINE" ] && why=" DUE TO TIME LIMIT"
        echo "slurmstepd: error: *** JOB $1 ON $ALLOT_NODE CANCELLED AT $(date +%FT%T)$why ***" >&3
        exit
    }
    why= PATH=/usr/bin:/bin:$PATH
    (trap '' HUP USR1 USR2; trap 'stopped $1' TERM; exec >/dev/null; sleep 2147483647 & wait) 3>&2 2>/dev/null &"#;

/// How to start a batch script.
#[derive(Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) folder: String,
    /// The patterns of its three files.
    pub(crate) streams: [String; 3],
    pub(crate) keeps_output: bool,
    /// Whether it may run a second time.
    pub(crate) restarts: bool,
    pub(crate) is_array: bool,
    pub(crate) is_exclusive: bool,
    /// The bytes on each node that it was submitted with.
    #[serde(default)]
    pub(crate) mem: u64,
    #[serde(default)]
    pub(crate) habits: Habits,
}

/// How to start a task of a step.
#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub(super) folder: String,
    /// Which of the job's GPUs on its node it sees, if not all.
    pub(super) gpus: Option<Vec<u32>>,
    #[serde(default)]
    pub(super) habits: Habits,
}

pub(crate) fn keeps_output(given: &Given) -> Result<bool> {
    let read = |mode: &str| {
        ["truncate", "append"].iter().position(|it| !mode.is_empty() && it.starts_with(&mode.to_lowercase()))
    };
    Ok(given.read("open-mode", read)? == Some(1))
}

/// Adds an order, a script, and the names that tell these variables from the worker's own.
pub(super) fn pack(order: &impl Serialize, mut variables: Variables, script: &[u8]) -> Result<Variables> {
    let head = serde_json::to_vec(&(order, Vec::from_iter(variables.keys())))?;
    let text = percent_encode(&[&head, &b"\n"[..], script].concat(), ESCAPED).to_string();
    // An exec inherits the pieces of its attempt, so an empty one ends its own.
    let pieces = text.as_bytes().chunks(PIECE_BYTES).chain([&[][..]]).enumerate();
    variables.extend(pieces.map(|(at, piece)| (format!("{PREFIX}{at}"), String::from_utf8_lossy(piece).into())));
    Ok(variables)
}

impl Batch {
    pub(crate) fn pack(&self, variables: Variables, script: &[u8]) -> Result<Variables> {
        pack(self, variables, script)
    }
}

fn unpack<T: DeserializeOwned>() -> Result<(T, Variables, Vec<u8>)> {
    let text = String::from_iter((0..).map_while(|at| variable(&format!("{PREFIX}{at}"))));
    let (head, script) = text.split_once('\n').context("this is for a worker to run")?;
    let (order, names): (T, Vec<String>) = serde_json::from_slice(&Vec::from_iter(percent_decode_str(head)))?;
    let local = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let local = local.filter(|name| is_local(name) && !name.starts_with(PREFIX));
    let names = names.into_iter().chain(local).chain(BASICS.map(String::from));
    let variables = names.filter_map(|name| env::var(&name).ok().map(|value| (name, value))).collect();
    Ok((order, variables, percent_decode_str(script).collect()))
}

pub(crate) fn run(role: &str, words: &[String]) -> Exit {
    match role {
        "batch" => batch(words),
        "task" => task(words),
        // It holds an allocation, and ends with the code that its client sends.
        "hold" => Ok(io::read_to_string(io::stdin())?.trim().parse().map_or(ExitCode::FAILURE, |code: u8| code.into())),
        _ => bail!("this release of Allot cannot launch a `{role}`"),
    }
}

fn batch(arguments: &[String]) -> Exit {
    let ((order, mut variables, script), scratch) = (unpack::<Batch>()?, env::current_dir()?);
    let (allocation, restarts) = allocation(&order)?;
    let (name, user) = (variable("SLURM_JOB_NAME").unwrap_or_default(), program::user());
    let node = allocation.nodes.first().context("the job has no node")?;
    let subject = Subject { job: allocation.job, index: allocation.index, name: &name, user: &user, node, step: None };
    let [input, output, error] = order.streams.each_ref().map(|it| Path::new(&order.folder).join(subject.fill(it)));
    if restarts > 0 && !order.restarts {
        bail!("the job was interrupted, and --no-requeue forbids running it again");
    }
    let is_away = |path: &Path| path.starts_with(&order.folder) && !Path::new(&order.folder).is_dir();
    if is_away(&output) || is_away(&error) {
        bail!("{} is not on node {node}, so the job's output cannot go there", order.folder);
    }
    order.habits.adopt_umask();
    let files = [pattern::create(&output, order.keeps_output)?, pattern::create(&error, order.keeps_output)?];
    dup2_stdout(&files[0])?;
    dup2_stderr(&files[1])?;
    dup2_stdin(File::open(&input).with_context(|| format!("Could not open {}", input.display()))?)?;

    // Its output ends once it is ready. A group of its own spares it the script's `kill 0`.
    let mut epitaph = Command::new("/bin/sh");
    epitaph.args(["-c", EPITAPH, "slurmstepd", &allocation.number().to_string()]).process_group(0);
    epitaph.stdin(process::Stdio::null()).stderr(process::Stdio::inherit()).output()?;

    let path = scratch.join("slurm_script");
    File::options().create_new(true).write(true).mode(0o700).open(&path)?.write_all(&script)?;
    allocation.describe(&mut variables);
    // Memory that is booked may not be enforced.
    let mem = variable("ALLOT_MEM").filter(|bytes| bytes != "0").map_or(Ok(order.mem), |bytes| bytes.parse())?;
    describe_booking(&mut variables, variable("ALLOT_PARTITION").as_deref(), order.mem, mem);
    set(&mut variables, "PROCID LOCALID NODEID GTIDS", 0);
    set(&mut variables, "CPUS_ON_NODE", allocation.cpus[0]);
    if restarts > 0 {
        set(&mut variables, "RESTART_COUNT", restarts);
    }
    if allocation.gpus > 0 {
        set(&mut variables, "GPUS_ON_NODE", allocation.gpus);
        set(&mut variables, "JOB_GPUS", variable("CUDA_VISIBLE_DEVICES").unwrap_or_default());
    }
    if let Some(deadline) = variable("ALLOT_DEADLINE") {
        set(&mut variables, "JOB_END_TIME", deadline);
    }
    let per_task = variable("SLURM_CPUS_PER_TASK").and_then(|count| count.parse().ok());
    let share = allocation.cpus[0]
        / variable("SLURM_NTASKS")
            .and_then(|count| count.parse().ok())
            .map_or(1, |tasks: u32| tasks.div_ceil(allocation.cpus.len() as u32).max(1));
    count_threads(&mut variables, per_task.unwrap_or(share.max(1)));
    variables.insert("ENVIRONMENT".into(), "BATCH".into());
    variables.insert("HOSTNAME".into(), node.clone());
    variables.insert(ledger::VARIABLE.into(), scratch.display().to_string());
    turn_into(&[&[path.display().to_string()], arguments].concat(), &order.folder, variables, &order.habits)
}

/// What this attempt holds, and how many ran before it. The usual job needs no master to tell.
fn allocation(order: &Batch) -> Result<(Allocation, usize)> {
    let own = |name: &str| variable(name).with_context(|| format!("{name} is not set"));
    let (job, index) = (JobId(own("ALLOT_JOB")?.parse()?), own("ALLOT_TASK")?);
    if variable("ALLOT_NODES").is_none() && own("ALLOT_ATTEMPT")? == "1" {
        let (nodes, cpus) = (vec![own("ALLOT_NODE")?], vec![own("ALLOT_CPUS")?.parse::<f64>()?.ceil() as u32]);
        let gpus = variable("ALLOT_GPUS").map_or(Ok(0), |count| count.parse())?;
        return Ok((Allocation { job, index: index.parse().ok().filter(|_| order.is_array), nodes, cpus, gpus }, 0));
    }
    block_on(async {
        let client = &mut program::connect_later()?;
        let cluster = if order.is_exclusive { records::nodes(client).await? } else { Vec::new() };
        let job = Job::fetch(client, job).await?.context("the job is gone")?;
        let found = job.records(client, &Wanted { elements: Some(index), ..Wanted::ALL }).await?;
        let record = found.first().context("the task is gone")?;
        Ok((record.allocation(&cluster), record.restarts))
    })
}

fn task(command: &[String]) -> Exit {
    let (order, mut variables, _) = unpack::<Task>()?;
    if let Some(places) = order.gpus {
        for (_, devices) in variables.iter_mut().filter(|(name, _)| name.ends_with("_VISIBLE_DEVICES")) {
            let own = devices.split(',').zip(0..).filter(|(_, place)| places.contains(place));
            *devices = Vec::from_iter(own.map(|(device, _)| device)).join(",");
        }
    }
    if let Some(devices) =
        variables.get("CUDA_VISIBLE_DEVICES").filter(|_| variables.contains_key("SLURM_GPUS_ON_NODE")).cloned()
    {
        set(&mut variables, "STEP_GPUS", devices);
    }
    order.habits.adopt_umask();
    turn_into(command, &order.folder, variables, &order.habits)
}

fn turn_into(command: &[String], folder: &str, mut variables: Variables, habits: &Habits) -> Exit {
    let (program, arguments) = command.split_first().context("there is nothing to run")?;
    provide_commands(&mut variables, &env::current_dir()?)?;
    let folder = env::set_current_dir(folder).map(|()| folder).or_else(|error| {
        say(format!("error: couldn't chdir to `{folder}': {}: going to /tmp instead", plain(&error)));
        env::set_current_dir("/tmp").map(|()| "/tmp")
    })?;
    variables.insert("PWD".into(), folder.into());
    variables.insert("SLURMD_NODENAME".into(), variable("ALLOT_NODE").unwrap_or_default());
    variables.entry("TMPDIR".into()).or_insert_with(|| "/tmp".into());
    UNBOUND.into_iter().for_each(|name| _ = variables.entry(name.into()).or_insert_with(|| "none".into()));
    set(&mut variables, "TASK_PID", process::id());
    set(&mut variables, "JOB_UID", getuid());
    set(&mut variables, "JOB_GID", getgid());
    set(&mut variables, "JOB_USER", program::user());
    let is_here = !program.contains('/') && on_path(&variables, program).is_none() && fs::metadata(program).is_ok();
    let file: OsString = if is_here { format!("./{program}") } else { program.clone() }.into();
    habits.adopt_limits()?;
    let error = Command::new(file).args(arguments).env_clear().envs(variables).exec();
    let code = error.raw_os_error().unwrap_or(1) as u8;
    Err(Complaint(format!("slurmstepd: error: execve(): {program}: {}", plain(&error)), code).into())
}

fn plain(error: &io::Error) -> String {
    error.raw_os_error().map_or_else(|| error.to_string(), |code| nix::errno::Errno::from_raw(code).desc().into())
}
