//! `sacct`: what jobs did and used.

use allot_client::output::print;
use allot_common::{
    view::{JobView, NodeView},
    when::When,
    wire::client::JobFilter,
};
use anyhow::bail;

use super::{
    columns::Sheet,
    filters::Filters,
    squeue::{self, LONGEST_JOB_MS},
};
use crate::{
    job::records::{self, Part, Record, State, UNFINISHED, Wanted},
    program::{self, Exit, variable},
    syntax::{
        amounts::size,
        getopt::Table,
        ids::Target,
        times::{self, long, processor, stamp},
    },
};

const OPTIONS: Table = Table {
    honoured: &[
        "accounts=,A allclusters,L allocations,X allusers,a array brief,b clusters=,M delimiter= endtime=,E fields= \
        format=,o helpformat,e jobs=,j local long,l name= noconvert nodelist=,N noheader,n parsable,p parsable2,P partition=,r \
        qos=,q starttime=,S state=,s uid= units= user=,u",
    ],
    ignored: &["completion,c duplicates,D federation truncate,T"],
    refused: &[
        "associations=,x batch-script,B constraints=,C env-vars file=,f flags=,F gid= group=,g json ncpus=,I nnodes=,i \
        reason=,R timelimit-max=,K timelimit-min=,k wckeys=,W yaml",
    ],
};

const FIELDS: &str = "Account AllocCPUS AllocNodes AllocTRES AveCPU AveRSS Cluster Comment:14 Constraints:19 CPUTime CPUTimeRAW \
    DerivedExitCode:15 Elapsed ElapsedRaw Eligible:19 End:19 ExitCode:8 GID:6 Group:9 JobID:-12 JobIDRaw:-12 JobName MaxRSS \
    MaxRSSNode NCPUS NNodes:8 NodeList:15 NTasks:8 Partition Planned Priority QOS Reason:22 ReqCPUS:8 ReqMem ReqNodes:8 ReqTRES \
    Reserved Restarts:8 Start:19 State StdErr:20 StdIn:20 StdOut:20 Submit:19 Suspended Timelimit TimelimitRaw:12 TotalCPU \
    TRESUsageInMax:14 TRESUsageInTot:14 UID:6 User:9 WCKey WorkDir:20 \
    AdminComment:14 AllocGRES:12 AveCPUFreq AveDiskRead:14 AveDiskWrite:14 AvePages AveVMSize ConsumedEnergy:14 Flags Layout:9 \
    MaxDiskRead:12 MaxDiskWrite:12 MaxPages:8 MaxRSSTask MaxVMSize MaxVMSizeNode:14 MinCPU ReqGRES:12 Reservation:20 \
    SubmitLine:20 SystemCPU TRESUsageInAve:14 UserCPU \
    AssocID BlockID ConsumedEnergyRaw:17 Container DBIndex MaxDiskReadNode:15 MaxDiskReadTask:15 MaxDiskWriteNode:16 \
    MaxDiskWriteTask:16 MaxPagesNode:12 MaxPagesTask:12 MaxVMSizeTask:13 McsLabel MinCPUNode MinCPUTask QOSRAW \
    ReqCPUFreq ReqCPUFreqGov:13 ReqCPUFreqMax:13 ReqCPUFreqMin:13 ReservationId:13 ResvCPU ResvCPURAW \
    SystemComment:13 TRESUsageInMaxNode:18 TRESUsageInMaxTask:18 TRESUsageInMin:14 TRESUsageInMinNode:18 \
    TRESUsageInMinTask:18 TRESUsageOutAve:15 TRESUsageOutMax:15 TRESUsageOutMaxNode:19 TRESUsageOutMaxTask:19 \
    TRESUsageOutMin:15 TRESUsageOutMinNode:19 TRESUsageOutMinTask:19 TRESUsageOutTot:15 WCKeyID";
const USUAL: &str = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode";
const LONG: &str = "JobID,JobIDRaw,JobName,Partition,MaxRSS,MaxRSSNode,AveRSS,AveCPU,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,ReqTRES,AllocTRES";

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (given, rest) = OPTIONS.read(words, true, "")?;
    OPTIONS.vet_aloud(&given)?;
    if !rest.is_empty() {
        bail!("Unknown arguments:\n {}", rest.join("\n "));
    }
    if given.has("helpformat") {
        print(String::from_iter(
            FIELDS.split_whitespace().flat_map(|field| [field.split(':').next().unwrap_or(field), "\n"]),
        ))?;
        return Ok(0.into());
    }
    let (mut names, usual) = ([given.list("format"), given.list("fields")].concat(), variable("SACCT_FORMAT"));
    names.splice(
        ..0,
        [("brief", "JobID,State,ExitCode"), ("long", LONG)].into_iter().filter(|it| given.has(it.0)).map(|it| it.1),
    );
    names.extend(names.is_empty().then(|| usual.as_deref().unwrap_or(USUAL)));
    let sheet = Sheet::new(FIELDS, &names, &given)?;
    let unit = given.read("units", |text| text.to_uppercase().chars().next().filter(|unit| "KMGTP".contains(*unit)))?;

    let ids = given.0.iter().filter(|(name, _)| *name == "jobs").map(|(_, ids)| ids.as_str());
    let filters = Filters::read(&given, Target::list(ids)?)?;
    let is_named = !filters.targets.is_empty();
    let [start, end] = ["starttime", "endtime"].map(|name| given.read(name, |text| times::moment(text, false)));
    let (start, end) =
        (start?.or(times::moment("today", false).filter(|_| !is_named)).unwrap_or(0), end?.unwrap_or(u64::MAX));
    let searches = vec![
        JobFilter { states: UNFINISHED.into(), ..JobFilter::default() },
        JobFilter { since: Some(When::At(start.saturating_sub(LONGEST_JOB_MS))), ..JobFilter::default() },
    ];
    let overlaps =
        |view: &JobView| view.submitted_at.ms / 1000 <= end / 1000 && view.finished_at.is_none_or(|at| at.ms >= start);

    let (mut client, me) = (program::connect().await?, program::user());
    let cluster = records::nodes(&mut client).await?;
    let is_for_all = is_named || given.has("allusers") || !filters.users.is_empty() || me == "root";
    print(sheet.heading())?;
    for (job, elements) in filters.jobs(&mut client, searches, overlaps).await? {
        if !is_for_all && (job.groups.is_empty() || job.note("user").is_some_and(|user| user != me)) {
            continue;
        }
        let steps =
            Vec::from_iter(filters.targets.iter().filter(|it| it.job == job.view.id).map(|it| it.step.as_deref()));
        let shows = |step| steps.is_empty() || steps.contains(&None) || steps.contains(&step);
        let unfolded = given.has("array") || elements.is_some();
        let (mut found, mut text) =
            (job.records(&mut client, &Wanted { elements, unfolded, ..Wanted::ALL }).await?, String::new());
        found.sort_by_key(|record| matches!(record.part, Part::Folded(_)));
        for record in found.iter().filter(|record| filters.admit(record, &cluster)) {
            let is_batch = job.note("via") == Some("sbatch");
            let row =
                |is_step| sheet.line(|name| Row { record, cluster: &cluster, unit, is_step, is_batch }.field(name));
            text.extend(shows(None).then(|| row(false)));
            text.extend(
                (is_batch && record.attempt.is_some() && !given.has("allocations") && shows(Some("batch")))
                    .then(|| row(true)),
            );
        }
        print(text)?;
    }
    Ok(0.into())
}

/// A job, or its script. The script's row has what all of the job's processes used.
struct Row<'a> {
    record: &'a Record<'a>,
    cluster: &'a [NodeView],
    unit: Option<char>,
    is_step: bool,
    is_batch: bool,
}

impl Row<'_> {
    fn field(&self, name: &str) -> String {
        let Self { record, cluster, unit, is_step, is_batch } = *self;
        let queued = |name| squeue::field(record, name, cluster).replace("(null)", "");
        let (attempt, allocation) = (record.attempt.as_ref(), record.allocation(cluster));
        let cpus = if is_step { allocation.cpus.first().copied().unwrap_or(1).into() } else { record.cpus(cluster) };
        let cpu_seconds = attempt.and_then(|it| it.cpu_seconds).unwrap_or(0.0);
        let peak = attempt.and_then(|it| it.peak_mem).filter(|_| is_step || !is_batch);
        let memory = || peak.map(|bytes| size(bytes, unit.or(Some('K')))).unwrap_or_default();
        let was_stopped = matches!(record.state, State::Cancelled | State::Timeout);
        let step = if is_step { ".batch" } else { "" };
        match name {
            "JobID" => record.id() + step,
            "JobIDRaw" => format!("{}{step}", record.number()),
            "JobName" if is_step => "batch".into(),
            "State" if is_step && (was_stopped || (record.state == State::Failed && record.exit().1 > 0)) => {
                "CANCELLED".into()
            }
            "State" if record.state == State::Completing => "RUNNING".into(),
            "State" => record.state.name().into(),
            "ExitCode" if was_stopped && !is_step => "0:0".into(),
            "ExitCode" => record.exit_text(),
            "Account" | "Cluster" => queued(if name == "Account" { "account" } else { "cluster" }),
            "AllocCPUS" | "NCPUS" | "ReqCPUS" => cpus.to_string(),
            "AllocNodes" | "NNodes" | "ReqNodes" | "NTasks" if is_step => "1".into(),
            "AllocTRES" if attempt.is_some() => record.resources(cluster),
            "AveRSS" | "MaxRSS" => memory(),
            "AveCPU" if peak.is_some() => long(cpu_seconds as u64),
            "TRESUsageInMax" | "TRESUsageInTot" if peak.is_some() => {
                format!("cpu={},mem={}", long(cpu_seconds as u64), memory())
            }
            "MaxRSSNode" if peak.is_some() && record.nodes().len() == 1 => record.node_list(),
            "CPUTime" => long(cpus * record.seconds()),
            "CPUTimeRAW" => (cpus * record.seconds()).to_string(),
            "Elapsed" => long(record.seconds()),
            "ElapsedRaw" => record.seconds().to_string(),
            "Eligible" => queued("eligibletime"),
            "End" => stamp(record.end_ms(), "Unknown"),
            "NodeList" if attempt.is_none() => "None assigned".into(),
            "NodeList" => queued(if is_step { "batchhost" } else { "nodelist" }),
            "Start" => stamp(record.start_ms(), if record.state.has_ended() { "None" } else { "Unknown" }),
            "Submit" => queued("submittime"),
            "Suspended" => long(0),
            "TotalCPU" => processor(cpu_seconds),
            _ if is_step => String::new(),
            "AllocNodes" | "NNodes" | "ReqNodes" => queued("numnodes"),
            "Constraints" => queued("feature"),
            "DerivedExitCode" => "0:0".into(),
            "GID" => queued("groupid"),
            "Group" => queued("groupname"),
            "JobName" => queued("name"),
            "Planned" | "Reserved" => long(queued("pendingtime").parse().unwrap_or(0)),
            "Priority" => queued("prioritylong"),
            "Reason" if record.reason.starts_with("Dependency") || record.state == State::Pending => {
                record.reason.into()
            }
            "Reason" => "None".into(),
            "ReqMem" => size(record.needs().mem.saturating_mul(allocation.cpus.len() as u64), unit),
            "ReqTRES" => record.resources(cluster),
            "Restarts" => queued("restartcnt"),
            "Timelimit" => record.limit_seconds().map_or("UNLIMITED".into(), long),
            "TimelimitRaw" => record.limit_seconds().map_or("UNLIMITED".into(), |seconds| (seconds / 60).to_string()),
            "UID" => queued("userid"),
            "User" => queued("username"),
            "Comment" | "Partition" | "QOS" | "StdErr" | "StdIn" | "StdOut" | "WCKey" | "WorkDir" => {
                squeue::field(record, &name.to_lowercase(), cluster).replace("(null)", "")
            }
            _ => String::new(),
        }
    }
}
