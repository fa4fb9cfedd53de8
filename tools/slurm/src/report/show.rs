//! `scontrol show`: a job, a node, a partition or the config, as `Key=Value` pairs.

use allot_client::client::{Client, pick};
use allot_common::{
    text::printable,
    view::NodeView,
    wire::client::{JobFilter, Request},
};
use anyhow::{Result, bail};

use super::{
    sinfo,
    squeue::{self, MIN_JOB_AGE_SECONDS},
};
use crate::{
    job::{
        placement::{self, WHOLE},
        records::{self, Record, UNFINISHED, Wanted},
    },
    program::{CLUSTER, Complaint, VERSION},
    syntax::{
        amounts::size,
        hostlist,
        ids::{MAX_ARRAY_SIZE, Target},
        times::{long, stamp},
    },
};

/// Each `{name}` is a field of `squeue`, or one that [`job`] adds.
const JOB: &str = "\
JobId={jobid}{array} JobName={name}
UserId={username}({userid}) GroupId={groupname}({groupid}) MCS_label=N/A
Priority={prioritylong} Nice={nice} Account={account} QOS={qos}
JobState={state} Reason={reason} Dependency={dependency}
Requeue={requeue} Restarts={restartcnt} BatchFlag={batch} Reboot=0 ExitCode={exit_code}
RunTime={runtime} TimeLimit={limit} TimeMin=N/A
SubmitTime={submittime} EligibleTime={eligibletime}
StartTime={start} EndTime={end} Deadline=N/A
Partition={partition}
ReqNodeList={wanted} ExcNodeList={unwanted}
NodeList={nodelist}
BatchHost={batchhost}
NumNodes={numnodes} NumCPUs={numcpus} NumTasks={numtasks} CPUs/Task={cpus-per-task} ReqB:S:C:T=0:0:*:*
TRES={tres}
MinCPUsNode={mincpus} MinMemoryNode={minmemory} MinTmpDiskNode=0
Features={feature} DelayBoot=00:00:00
OverSubscribe={oversubscribe} Contiguous=0 Licenses={licenses} Network=(null)
Command={command}
WorkDir={workdir}
Comment={comment}
StdErr={stderr}
StdIn={stdin}
StdOut={stdout}
TresPerNode={tres-per-node}";

/// Each `{name}` is a field of `sinfo`, or one that is added here.
const NODE: &str = "\
NodeName={nodehost} CoresPerSocket=1
CPUAlloc={used} CPUEfctv={cpus} CPUTot={cpus} CPULoad={cpusload}
AvailableFeatures={features}
ActiveFeatures={features}
Gres={gres}
NodeAddr={nodeaddr} NodeHostName={nodehost} Version={version}
RealMemory={memory} AllocMem={allocmem} FreeMem={freemem} Sockets={sockets} Boards=1
State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
Partitions={partitions}
CfgTRES={offered}
AllocTRES={booked}
Reason={reason}";

const PARTITION: &str = "\
PartitionName={partitionname}
AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL
AllocNodes=ALL Default={default} QoS=N/A
DefaultTime=NONE DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO
MaxNodes=UNLIMITED MaxTime=UNLIMITED MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED
Nodes={nodelist}
State=UP TotalCPUs={total} TotalNodes={nodes} SelectTypeParameters=NONE
DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED
TRES={offered}";

/// Lines that say nothing, and are left out.
const IDLE_LINES: [&str; 4] = ["BatchHost=n/a", "Comment=(null)", "TresPerNode=N/A", "Reason=none"];

fn filled(template: &str, value: impl Fn(&str) -> String) -> Vec<String> {
    let fill = |part: &str| {
        part.split_once('}').map_or(part.into(), |(name, rest)| format!("{}{rest}", printable(&value(name))))
    };
    let lines = template.lines().map(|line| String::from_iter(line.split('{').map(fill)));
    lines.filter(|line| !IDLE_LINES.contains(&line.as_str())).collect()
}

fn job(record: &Record, cluster: &[NodeView]) -> Vec<String> {
    filled(JOB, |name| match name {
        "array" => record
            .indices()
            .map(|it| format!(" ArrayJobId={} ArrayTaskId={it}", record.job.view.id))
            .unwrap_or_default(),
        "batch" => u8::from(record.job.note("via") == Some("sbatch")).to_string(),
        "runtime" => long(record.seconds()),
        "limit" => record.limit_seconds().map_or("UNLIMITED".into(), long),
        "start" => stamp(record.start_ms(), "Unknown"),
        "end" => stamp(record.expected_end_ms(), "Unknown"),
        "wanted" => record.note_or("nodelist", "(null)"),
        "unwanted" => record.note_or("exclude", "(null)"),
        _ => squeue::field(record, name, cluster),
    })
}

fn resources(cpus: u64, mem: u64, gpus: u64) -> String {
    let gpus = if gpus > 0 { format!(",gres/gpu={}", gpus.div_ceil(1000)) } else { String::new() };
    format!("cpu={},mem={}{gpus}", cpus.div_ceil(1000), size(mem >> 20 << 20, None))
}

/// The lines of each job, node or partition that is meant.
pub(crate) async fn entries(client: &mut Client, entity: &str, name: Option<&str>) -> Result<Vec<Vec<String>>> {
    let cluster = records::nodes(client).await?;
    let (partitions, mut entries) = (placement::partitions(&cluster), Vec::new());
    let missing = match entity {
        "jobs" => {
            let jobs = match name {
                Some(id) => records::named(client, &Vec::from_iter(Target::read(id))).await?,
                None => {
                    let all =
                        records::jobs(client, JobFilter { states: UNFINISHED.into(), ..JobFilter::default() }, |_| {
                            true
                        });
                    all.await?.into_iter().map(|job| (job, None)).collect()
                }
            };
            for (found, elements) in jobs {
                let wanted = Wanted { unfolded: elements.is_some(), elements, reasons: name.is_some(), ended: true };
                entries.extend(found.records(client, &wanted).await?.iter().map(|record| job(record, &cluster)));
            }
            "slurm_load_jobs error: Invalid job id specified".into()
        }
        "nodes" => {
            let names = name.map(|names| hostlist::expand(names).unwrap_or_default());
            for node in cluster.iter().filter(|node| names.as_ref().is_none_or(|names| names.contains(&node.name))) {
                let own = partitions.iter().filter(|(_, nodes)| nodes.iter().any(|it| it.name == node.name));
                entries.push(filled(NODE, |name| match (name, sinfo::state(node).1) {
                    ("used", _) => node.cpus_used.0.div_ceil(1000).to_string(),
                    ("state", "drained") => "IDLE+DRAIN".into(),
                    ("state", "draining") => "MIXED+DRAIN".into(),
                    ("state", "down*") => "DOWN+NOT_RESPONDING".into(),
                    ("state", state) => state.to_uppercase(),
                    ("partitions", _) => Vec::from_iter(own.clone().map(|(name, _)| *name)).join(","),
                    ("offered", _) => resources(node.cpus.0, node.mem, node.gpus.0),
                    ("booked", "idle") => String::new(),
                    ("booked", _) => resources(node.cpus_used.0, node.mem_used, node.gpus_used.0),
                    _ => sinfo::field(WHOLE, &[node], name),
                }));
            }
            format!("Node {} not found", name.unwrap_or_default())
        }
        "partitions" => {
            for (partition, nodes) in partitions.iter().filter(|(own, _)| name.is_none_or(|name| name == **own)) {
                let sum = |amount: fn(&NodeView) -> u64| nodes.iter().map(|node| amount(node)).sum::<u64>();
                entries.push(filled(PARTITION, |name| match name {
                    "default" => if *partition == WHOLE { "YES" } else { "NO" }.into(),
                    "total" => sum(|node| node.cpus.0 / 1000).to_string(),
                    "offered" => format!(
                        "{},node={}",
                        resources(sum(|it| it.cpus.0), sum(|it| it.mem), sum(|it| it.gpus.0)),
                        nodes.len()
                    ),
                    _ => sinfo::field(partition, nodes, name),
                }));
            }
            format!("Partition {} not found", name.unwrap_or_default())
        }
        _ => bail!("Allot cannot show `{entity}`"),
    };
    if entries.is_empty() && name.is_some() { Err(Complaint::plain(missing)) } else { Ok(entries) }
}

pub(crate) async fn config(client: &mut Client) -> Result<String> {
    let status = client.patiently(async |client| client.ask(&Request::Status, pick!(Status)).await).await?;
    let settings = [
        ("AllotVersion", status.version),
        ("BOOT_TIME", stamp(Some(status.started_at.ms), "")),
        ("ClusterName", CLUSTER.into()),
        ("DefMemPerNode", "UNLIMITED".into()),
        ("GresTypes", "gpu".into()),
        ("JobRequeue", "1".into()),
        ("MaxArraySize", MAX_ARRAY_SIZE.to_string()),
        ("MaxMemPerNode", "UNLIMITED".into()),
        ("MinJobAge", format!("{MIN_JOB_AGE_SECONDS} sec")),
        ("MpiDefault", "none".into()),
        ("SelectType", "select/cons_tres".into()),
        ("SelectTypeParameters", "CR_CPU_MEMORY".into()),
        ("SlurmctldAddr", status.listen),
        ("SLURM_VERSION", VERSION.into()),
    ];
    let lines = String::from_iter(settings.iter().map(|(name, value)| format!("{name:23} = {value}\n")));
    Ok(format!("Configuration data as of {}\n{lines}", stamp(Some(crate::syntax::times::now_ms()), "")))
}
