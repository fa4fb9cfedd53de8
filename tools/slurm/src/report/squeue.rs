//! `squeue`: the jobs that wait or run.

use std::{path::Path, time::Duration};

use allot_client::{client::Client, output::print};
use allot_common::{
    view::{JobView, NodeView},
    when::When,
    wire::client::JobFilter,
};
use anyhow::Result;
use nix::unistd::User;

use super::{
    columns::{self, Fields},
    filters::Filters,
};
use crate::{
    job::records::{self, Record, State, UNFINISHED, Wanted},
    program::{self, CLUSTER, Complaint, Exit},
    syntax::{
        amounts::size,
        getopt::{Given, Table},
        ids::Target,
        pattern::Subject,
        times::{self, short, stamp},
    },
};

/// How long a job that has ended is still listed, for those who ask for its state.
pub(super) const MIN_JOB_AGE_SECONDS: u64 = 300;
/// The master is asked why this many jobs wait. The rest are behind them.
const MOST_EXPLAINED: usize = 100;
/// A job that ran for longer than this may be missing from a list of those that ended lately.
pub(super) const LONGEST_JOB_MS: u64 = 31 * 86_400_000;

const OPTIONS: Table = Table {
    honoured: &[
        "account=,A all,a array,r clusters=,M format=,o Format=,O hide iterate=,i jobs?,j local long,l me name=,n \
        noconvert nodelist=,w noheader,h partition=,p priority,P qos=,q sort=,S start states=,t user=,u users=",
    ],
    ignored: &["federation sibling"],
    refused: &["json licenses=,L reservation=,R steps?,s yaml"],
};

const FIELDS: Fields = Fields(
    "account/a/ACCOUNT jobid/A/JOBID tres-per-node/b/TRES_PER_NODE gres/-/GRES batchhost/B/EXEC_HOST mincpus/c/MIN_CPUS \
     numcpus/C/CPUS mintmpdisk/d/MIN_TMP_DISK numnodes/D/NODES endtime/e/END_TIME dependency/E/DEPENDENCY feature/f/FEATURES \
     arrayjobid/F/ARRAY_JOB_ID groupname/g/GROUP groupid/G/GROUP oversubscribe/h/OVER_SUBSCRIBE jobarrayid/i/JOBID name/j/NAME \
     comment/k/COMMENT arraytaskid/K/ARRAY_TASK_ID timelimit/l/TIME_LIMIT timeleft/L/TIME_LEFT minmemory/m/MIN_MEMORY \
     timeused/M/TIME reqnodes/n/REQ_NODES nodelist/N/NODELIST command/o/COMMAND priority/p/PRIORITY partition/P/PARTITION \
     qos/q/QOS prioritylong/Q/PRIORITY reason/r/REASON reasonlist/R/NODELIST(REASON) starttime/S/START_TIME \
     statecompact/t/ST state/T/STATE username/u/USER userid/U/UID reservation/v/RESERVATION submittime/V/SUBMIT_TIME \
     wckey/w/WCKEY licenses/W/LICENSES excnodes/x/EXC_NODES nice/y/NICE schednodes/Y/SCHEDNODES sct/z/S:C:T workdir/Z/WORK_DIR \
     cluster/-/CLUSTER cpus-per-task/-/CPUS_PER_TASK eligibletime/-/ELIGIBLE_TIME exit_code/-/EXIT_CODE numtasks/-/TASKS \
     pendingtime/-/PENDING_TIME requeue/-/REQUEUE restartcnt/-/RESTART_COUNT stdin/-/STDIN stdout/-/STDOUT stderr/-/STDERR \
     tres/-/TRES_ALLOC tres-alloc/-/TRES_ALLOC tres-per-job/-/TRES_PER_JOB tres-per-task/-/TRES_PER_TASK \
     batchflag/-/BATCH_FLAG nodes/-/NODELIST sockets/H/SOCKETS_PER_NODE cores/I/CORES_PER_SOCKET \
     threads/J/THREADS_PER_CORE contiguous/O/CONTIGUOUS selectjobinfo/s/SELECT_JOBINFO corespec/X/CORE_SPEC \
     accruetime/-/ACCRUE_TIME admin_comment/-/ADMIN_COMMENT allocnodes/-/ALLOC_NODES allocsid/-/ALLOC_SID \
     associd/-/ASSOC_ID boardspernode/-/BOARDS_PER_NODE burstbuffer/-/BURST_BUFFER \
     burstbufferstate/-/BURST_BUFFER_STATE clusterfeature/-/CLUSTER_FEATURE container/-/CONTAINER cpufreq/-/CPUFREQ \
     cpus-per-tres/-/CPUS_PER_TRES deadline/-/DEADLINE delayboot/-/DELAY_BOOT derivedec/-/DERIVED_EC \
     hetjobid/-/HET_JOB_ID hetjobidset/-/HET_JOB_IDSET hetjoboffset/-/HET_JOB_OFFSET lastschedeval/-/LAST_SCHED_EVAL \
     maxcpus/-/MAX_CPUS maxnodes/-/MAX_NODES mcslabel/-/MCSLABEL mem-per-tres/-/MEM_PER_TRES mintime/-/MIN_TIME \
     network/-/NETWORK ntperboard/-/NTPER_BOARD ntpercore/-/NTPER_CORE ntpernode/-/NTPER_NODE \
     ntpersocket/-/NTPER_SOCKET origin/-/ORIGIN originraw/-/ORIGIN_RAW preempttime/-/PREEMPT_TIME prefer/-/PREFER \
     profile/-/PROFILE reboot/-/REBOOT reqswitch/-/REQ_SWITCH resizetime/-/RESIZE_TIME resvport/-/RESV_PORT \
     siblingsactive/-/SIBLINGS_ACTIVE siblingsactiveraw/-/SIBLINGS_ACTIVE_RAW siblingsviable/-/SIBLINGS_VIABLE \
     siblingsviableraw/-/SIBLINGS_VIABLE_RAW sperboard/-/SPER_BOARD system_comment/-/SYSTEM_COMMENT \
     tres-bind/-/TRES_BIND tres-freq/-/TRES_FREQ tres-per-socket/-/TRES_PER_SOCKET tres-per-step/-/TRES_PER_STEP",
);

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (given, rest) = OPTIONS.read(words, true, "")?;
    OPTIONS.vet_aloud(&given)?;
    if let Some(word) = rest.first().filter(|_| !given.has("jobs")) {
        anyhow::bail!("Unrecognized option: {word}");
    }
    let ids = given.0.iter().filter(|(name, _)| *name == "jobs").map(|(_, ids)| ids).chain(&rest);
    let mut filters = Filters::read(&given, Target::list(ids.map(String::as_str))?)?;
    if filters.states.is_empty() {
        filters.states = if given.has("start") { vec!["PENDING"] } else { vec!["PENDING", "RUNNING", "COMPLETING"] };
    }
    let (pause, mut client) = (given.count("iterate")?, program::connect().await?);
    loop {
        print(listing(&mut client, &given, &filters).await?)?;
        let Some(seconds) = pause else { return Ok(0.into()) };
        print("\n")?;
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
    }
}

async fn listing(client: &mut Client, given: &Given, filters: &Filters<'_>) -> Result<String> {
    let usual = match (given.has("long"), given.has("start")) {
        (true, _) => "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
        (_, true) => "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
        _ => "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
    };
    let columns = FIELDS.chosen(given, "SQUEUE_FORMAT", usual)?;
    let ended = filters.states.iter().any(|state| !["PENDING", "RUNNING", "COMPLETING"].contains(state));
    let mut searches = vec![JobFilter { states: UNFINISHED.into(), ..JobFilter::default() }];
    searches.extend(ended.then(|| JobFilter { since: Some(When::Away(LONGEST_JOB_MS)), ..JobFilter::default() }));
    let is_recent = |view: &JobView| {
        view.finished_at.is_none_or(|at| ended && at.ms + MIN_JOB_AGE_SECONDS * 1000 > times::now_ms())
    };
    let jobs = filters.jobs(client, searches, is_recent).await?;
    if jobs.is_empty() && filters.targets.len() == 1 && records::named(client, &filters.targets).await?.is_empty() {
        return Err(Complaint::plain("slurm_load_jobs error: Invalid job id specified"));
    }
    let (cluster, mut rows) = (records::nodes(client).await?, Vec::new());
    let mut explained =
        0..if columns.iter().any(|column| column.field.starts_with("reason")) { MOST_EXPLAINED } else { 0 };
    for (job, elements) in &jobs {
        let reasons = job.view.tasks.waiting > 0 && explained.next().is_some();
        let unfolded = given.has("array") || elements.as_ref().is_some_and(|it| it.parse::<u32>().is_ok());
        let found = job.records(client, &Wanted { elements: elements.clone(), ended, unfolded, reasons }).await?;
        rows.extend(found.into_iter().filter(|record| filters.admit(record, &cluster)));
    }
    rows.sort_by_cached_key(|record| (record.partition(&cluster), record.state, -i64::from(record.job.view.priority)));
    FIELDS.sort(&mut rows, given.get("sort").unwrap_or_default(), |record, name| field(record, name, &cluster))?;
    let mut text = if given.has("long") || given.has("iterate") { times::dateline() } else { String::new() };
    text = if given.has("noheader") { String::new() } else { text + &columns::heading(&columns) };
    text.extend(rows.iter().map(|record| columns::line(&columns, |column| field(record, column.field, &cluster))));
    Ok(text)
}

/// The value of a field, by its name in `--Format`.
pub(super) fn field(record: &Record, name: &str, cluster: &[NodeView]) -> String {
    let (view, needs) = (&record.job.view, record.needs());
    let noted = |name| record.note_or(name, "(null)");
    let user = || User::from_name(record.job.user()).ok().flatten();
    let limit =
        |spent: u64| record.limit_seconds().map_or("UNLIMITED".into(), |limit| short(limit.saturating_sub(spent)));
    let begin_ms = record.job.arrangements.begin_at.map(|at| at.ms);
    let priority = if record.reason == "JobHeldUser" { 0 } else { (1 << 31) + i64::from(view.priority) };
    match name {
        "account" => view.account.clone(),
        "arrayjobid" => view.id.to_string(),
        "arraytaskid" => record.indices().unwrap_or("N/A".into()),
        "batchflag" => u8::from(record.job.note("via") == Some("sbatch")).to_string(),
        "batchhost" => record.nodes().first().cloned().unwrap_or("n/a".into()),
        "cluster" => CLUSTER.into(),
        "command" if record.job.note("via").is_none() => {
            record.group.map_or("(null)".into(), |it| it.command.join(" "))
        }
        "dependency" if record.reason.starts_with("Dependency") => noted(name),
        "command" | "comment" | "wckey" => noted(name),
        "cpus-per-task" => record.note_or(name, "1"),
        "eligibletime" => stamp(begin_ms.or(Some(view.submitted_at.ms)), ""),
        "endtime" => stamp(record.expected_end_ms(), if record.attempt.is_some() { "NONE" } else { "N/A" }),
        "excnodes" => record.note_or("exclude", ""),
        "exit_code" => record.exit_text(),
        "feature" => noted("constraint"),
        "gres" | "tres-per-node" if needs.gpus.0 > 0 => format!("gres:gpu:{}", needs.gpus.0.div_ceil(1000)),
        "gres" | "tres-per-node" | "tres-per-job" | "tres-per-task" => "N/A".into(),
        "groupid" => user().map_or("N/A".into(), |user| user.gid.to_string()),
        "groupname" => {
            user().and_then(|user| nix::unistd::Group::from_gid(user.gid).ok()?).map_or("N/A".into(), |it| it.name)
        }
        "jobarrayid" => record.id(),
        "jobid" => record.number().to_string(),
        "licenses" if !needs.limits.is_empty() => needs.limits.join(","),
        "mincpus" => record.allocation(cluster).cpus.first().unwrap_or(&1).to_string(),
        "minmemory" => size(needs.mem, None),
        "mintmpdisk" => "0".into(),
        "name" => view.name.clone(),
        "nice" => (-i64::from(view.priority)).to_string(),
        "nodelist" | "nodes" => record.node_list(),
        "numcpus" => record.cpus(cluster).to_string(),
        "numnodes" => needs.node_count().to_string(),
        "numtasks" => record.note_or("ntasks", &needs.node_count().to_string()),
        "oversubscribe" => if needs.cpus == allot_common::spec::Cpus::All { "NO" } else { "OK" }.into(),
        "partition" => record.partition(cluster),
        "pendingtime" => {
            (record.start_ms().unwrap_or_else(times::now_ms).saturating_sub(view.submitted_at.ms) / 1000).to_string()
        }
        "priority" => format!("{:.14}", priority as f64 / f64::from(u32::MAX)),
        "prioritylong" => priority.to_string(),
        "qos" => record.note_or(name, "normal"),
        "reason" => record.reason.into(),
        "reasonlist" if record.state == State::Pending || record.reason != "None" => format!("({})", record.reason),
        "reasonlist" => record.node_list(),
        "reqnodes" => record.note_or("nodelist", ""),
        "requeue" => record.note_or(name, "1"),
        "restartcnt" => record.restarts.to_string(),
        "sct" => "*:*:*".into(),
        "starttime" => stamp(record.start_ms().or(begin_ms), "N/A"),
        "state" => record.state.name().into(),
        "statecompact" => record.state.code().into(),
        "stdin" | "stdout" | "stderr" => record.job.note(name).map_or("(null)".into(), |pattern| {
            let node = record.nodes().first().map_or("%N", String::as_str);
            let subject = Subject {
                job: view.id,
                index: record.index(),
                name: &view.name,
                user: record.job.user(),
                node,
                step: None,
            };
            Path::new(&noted("folder")).join(subject.fill(pattern)).display().to_string()
        }),
        "submittime" => stamp(Some(view.submitted_at.ms), ""),
        "timeleft" => limit(record.seconds()),
        "timelimit" => limit(0),
        "timeused" => short(record.seconds()),
        "tres" | "tres-alloc" => record.resources(cluster),
        "userid" => user().map_or("N/A".into(), |user| user.uid.to_string()),
        "username" => record.job.user().into(),
        "workdir" => noted("folder"),
        "dependency" | "licenses" | "reservation" | "schednodes" => "(null)".into(),
        _ => "N/A".into(),
    }
}
