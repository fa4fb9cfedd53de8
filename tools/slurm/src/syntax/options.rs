//! The options of the three commands that make jobs, and the variables that stand for options.

use std::time::Duration;

use anyhow::{Result, bail};

use super::getopt::{Given, Known, Table};
use crate::program::{self, Complaint, variable, warn};

const HONOURED: &str = "account=,A begin=,b chdir=,D comment= constraint=,C cpus-per-gpu= cpus-per-task=,c \
    dependency=,d distribution=,m exclude=,x exclusive? gpus=,G gpus-per-node= gpus-per-task= gres= hold,H job-name=,J \
    licenses=,L mem= mem-per-cpu= mem-per-gpu= mincpus= nice? nodefile=,F nodelist=,w nodes=,N ntasks=,n \
    ntasks-per-gpu= ntasks-per-node= overcommit,O partition=,p prefer= priority= quiet,Q signal= tasks-per-node= time=,t";
const IGNORED: &str = "acctg-freq= cluster-constraint= clusters=,M contiguous core-spec=,S cores-per-socket= cpu-freq= \
    delay-boot= extra-node-info=,B get-user-env? gpu-bind= gpu-freq= gres-flags= hint= mail-type= mail-user= mcs-label= \
    mem-bind= network= no-kill?,k ntasks-per-core= ntasks-per-socket= oversubscribe,s power= profile= qos=,q \
    sockets-per-node= spread-job switches= thread-spec= threads-per-core= time-min= tmp= use-min-nodes wait-all-nodes= \
    wckey=";
const REFUSED: &str =
    "bb= bbf= container= deadline= gid= gpus-per-socket= reboot reservation= tres-per-task= uid= x11?";
const STREAMS: &str = "error=,e export= input=,i open-mode= output=,o propagate?";

pub(crate) const SBATCH: Table = Table {
    honoured: &[HONOURED, STREAMS, "array=,a ignore-pbs no-requeue parsable requeue test-only wait,W wrap="],
    ignored: &[IGNORED, "kill-on-invalid-dep="],
    refused: &[REFUSED, "batch= export-file="],
};

pub(crate) const SALLOC: Table = Table {
    honoured: &[HONOURED, "immediate?,I no-bell no-shell"],
    ignored: &[IGNORED, "bell kill-command?,K propagate?"],
    refused: &[REFUSED],
};

pub(crate) const SRUN: Table = Table {
    honoured: &[
        HONOURED,
        STREAMS,
        "exact immediate?,I jobid= kill-on-bad-exit?,K label,l mpi= multi-prog overlap preserve-env,E pty \
         quit-on-interrupt relative=,r unbuffered,u",
    ],
    ignored: &[
        IGNORED,
        "accel-bind= cpu-bind= cpu_bind= disable-status,X msg-timeout= resv-ports? slurmd-debug= threads=,T wait=,W whole",
    ],
    refused: &[REFUSED, "bcast? epilog= het-group= no-allocate,Z prolog= task-epilog= task-prolog= test-only"],
};

/// The options that a variable may stand for, each with what follows the command's prefix in its name.
const VARIABLES: &str = "account:ACCOUNT array:ARRAY_INX constraint:CONSTRAINT cpus-per-gpu:CPUS_PER_GPU \
    distribution:DISTRIBUTION error:ERROR exclusive:EXCLUSIVE export:EXPORT gpus:GPUS gpus-per-node:GPUS_PER_NODE \
    gpus-per-task:GPUS_PER_TASK gres:GRES input:INPUT job-name:JOB_NAME mem:MEM_PER_NODE mem-per-cpu:MEM_PER_CPU \
    mem-per-gpu:MEM_PER_GPU no-requeue:NO_REQUEUE open-mode:OPEN_MODE output:OUTPUT overcommit:OVERCOMMIT \
    partition:PARTITION qos:QOS requeue:REQUEUE reservation:RESERVATION signal:SIGNAL time:TIMELIMIT wait:WAIT";

/// The options that variables such as `SBATCH_ACCOUNT` give.
pub(crate) fn from_variables(table: Table, prefix: &str) -> Given {
    let pairs = VARIABLES.split_whitespace().filter_map(|pair| pair.split_once(':'));
    let given = pairs.filter_map(|(name, suffix)| {
        let value = variable(&format!("{prefix}_{suffix}"))?;
        let Known { needs_value, .. } = table.all().find(|known| known.name == name)?;
        if needs_value { Some((name, value)) } else { (value != "0" && value != "no").then(|| (name, String::new())) }
    });
    Given(given.collect())
}

/// Those that only `srun` reads, by their whole names. A later one wins.
const FOR_STEPS: &str = "cpus-per-task:SRUN_CPUS_PER_TASK exact:SLURM_EXACT export:SRUN_EXPORT_ENV \
    immediate:SLURM_IMMEDIATE kill-on-bad-exit:SLURM_KILL_BAD_EXIT label:SLURM_LABELIO unbuffered:SLURM_UNBUFFEREDIO \
    error:SLURM_STDERRMODE input:SLURM_STDINMODE output:SLURM_STDOUTMODE chdir:SLURM_WORKING_DIR";
const INSIDE_JOBS: &str = "gres:SLURM_STEP_GRES";
const OUTSIDE_JOBS: &str = "dependency:SLURM_DEPENDENCY export:SLURM_EXPORT_ENV nodes:SLURM_NNODES \
    nodes:SLURM_JOB_NUM_NODES ntasks:SLURM_NPROCS ntasks:SLURM_NTASKS ntasks-per-gpu:SLURM_NTASKS_PER_GPU \
    ntasks-per-node:SLURM_NTASKS_PER_NODE";

/// The options that `srun`'s own variables give.
pub(crate) fn sruns_variables(is_in_job: bool) -> Given {
    let lists = [if is_in_job { INSIDE_JOBS } else { OUTSIDE_JOBS }, FOR_STEPS];
    let pairs = lists.into_iter().flat_map(str::split_whitespace).filter_map(|pair| pair.split_once(':'));
    let given = pairs.filter_map(|(name, source)| {
        let (value, known) = variable(source).zip(SRUN.all().find(|known| known.name == name))?;
        (known.needs_value || (value != "0" && value != "no")).then_some((name, value))
    });
    Given(given.collect())
}

/// One source of options may count memory in only one way.
pub(crate) fn check_memory(source: &Given) -> Result<()> {
    if ["mem", "mem-per-cpu", "mem-per-gpu"].iter().filter(|name| source.has(name)).count() > 1 {
        let why = "fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.";
        return Err(Complaint::plain(format!("{}: {why}", program::name())));
    }
    Ok(())
}

/// Refuses or warns of the options, and the values of options, that are not honoured.
pub(crate) fn vet(table: Table, given: &Given) -> Result<()> {
    table.vet_aloud(given)?;
    let caution = |text: &str| (!given.has("quiet")).then(|| warn(text));
    let is_shared = |text: &str| ["", "exclusive", "user", "mcs"].iter().position(|it| *it == text).map(|at| at > 1);
    if given.read("exclusive", is_shared)? == Some(true) {
        caution("Allot ignores the value of --exclusive, and shares the nodes with no other job");
    }
    let distribution = given.get("distribution").unwrap_or_default().to_lowercase();
    if distribution.starts_with("plane") || distribution.starts_with("arbitrary") {
        bail!("Allot does not support --distribution={distribution}");
    }
    let has_more = |_: &str| {
        let mut parts = distribution.split([':', ',']);
        parts.next().filter(|first| ["*", "block", "cyclic"].contains(first))?;
        let is_known = |part| ["*", "block", "cyclic", "fcyclic", "pack", "nopack"].contains(&part);
        parts.try_fold(false, |more, part| is_known(part).then_some(more || part != "*"))
    };
    if given.read("distribution", has_more)? == Some(true) {
        caution("Allot ignores all but the first part of --distribution");
    }
    if given.has("ntasks-per-gpu") && given.has("gpus-per-task") {
        bail!("--ntasks-per-gpu and --gpus-per-task are mutually exclusive");
    }
    Ok(())
}

/// How long `--immediate` waits.
pub(crate) fn patience(given: &Given) -> Result<Option<Duration>> {
    given.read("immediate", |text| if text.is_empty() { Some(1) } else { text.parse().ok() }.map(Duration::from_secs))
}

/// Joins sources of options, of which a later one wins.
pub(crate) fn joined<const N: usize>(sources: [Given; N]) -> Given {
    let usual = |(name, value)| (if name == "tasks-per-node" { "ntasks-per-node" } else { name }, value);
    Given(sources.into_iter().flat_map(|given| given.0).map(usual).collect())
}
