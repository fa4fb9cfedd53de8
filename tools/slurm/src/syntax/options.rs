//! The options of the three commands that make jobs, and the variables that stand for options.

use super::getopt::{Given, Known, Table};
use crate::program::variable;

const HONOURED: &str = "account=,A begin=,b chdir=,D comment= constraint=,C cpus-per-gpu= cpus-per-task=,c \
    dependency=,d distribution=,m exclude=,x exclusive? gpus=,G gpus-per-node= gpus-per-task= gres= hold,H job-name=,J \
    licenses=,L mem= mem-per-cpu= mem-per-gpu= mincpus= nice? nodefile=,F nodelist=,w nodes=,N ntasks=,n \
    ntasks-per-gpu= ntasks-per-node= overcommit,O partition=,p prefer= priority= quiet,Q signal= tasks-per-node= time=,t";
const IGNORED: &str = "acctg-freq= cluster-constraint= clusters=,M contiguous core-spec=,S cores-per-socket= cpu-freq= \
    delay-boot= extra-node-info=,B get-user-env? gpu-bind= gpu-freq= gres-flags= hint= mail-type= mail-user= mcs-label= \
    mem-bind= network= no-kill?,k ntasks-per-core= ntasks-per-socket= oversubscribe,s power= profile= propagate? qos=,q \
    sockets-per-node= spread-job switches= thread-spec= threads-per-core= time-min= tmp= use-min-nodes wait-all-nodes= \
    wckey=";
const REFUSED: &str =
    "bb= bbf= container= deadline= gid= gpus-per-socket= reboot reservation= tres-per-task= uid= x11?";
const STREAMS: &str = "error=,e export= input=,i open-mode= output=,o";

pub(crate) const SBATCH: Table = Table {
    honoured: &[HONOURED, STREAMS, "array=,a ignore-pbs no-requeue parsable requeue test-only wait,W wrap="],
    ignored: &[IGNORED, "kill-on-invalid-dep="],
    refused: &[REFUSED, "batch= export-file="],
};

pub(crate) const SALLOC: Table = Table {
    honoured: &[HONOURED, "immediate?,I no-bell no-shell"],
    ignored: &[IGNORED, "bell kill-command?,K"],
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

/// Joins sources of options, of which a later one wins.
pub(crate) fn joined<const N: usize>(sources: [Given; N]) -> Given {
    let usual = |(name, value)| (if name == "tasks-per-node" { "ntasks-per-node" } else { name }, value);
    Given(sources.into_iter().flat_map(|given| given.0).map(usual).collect())
}
