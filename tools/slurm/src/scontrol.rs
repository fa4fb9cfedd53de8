//! `scontrol`: shows things, and holds, releases, requeues and changes jobs and nodes.

use allot_client::{
    client::{Client, pick},
    output::{note, print},
};
use allot_common::{
    selector::Selector,
    spec::{Cpus, Edit},
    units::Milli,
    wire::client::{NodeAction, Request, Steer},
};
use anyhow::{Context, Result, anyhow, bail};

use crate::{
    job::{
        placement,
        records::{self, Job, State, Wanted},
    },
    program::{self, Complaint, Exit, VERSION, variable},
    report::show,
    syntax::{amounts, getopt::Table, hostlist, ids::Target, times},
};

const OPTIONS: Table = Table {
    honoured: &["all,a clusters=,M details,d hide local oneliner,o quiet,Q"],
    ignored: &["federation sibling"],
    refused: &["json uid=,u yaml"],
};
const VERBS: [&str; 9] = ["show", "hold", "uhold", "release", "requeue", "requeuehold", "update", "ping", "version"];
const ENTITIES: [&str; 8] =
    ["jobs", "jobid", "nodes", "partitions", "config", "hostnames", "hostlist", "hostlistsorted"];
/// Slurm has these too.
const OTHER_VERBS: &str = "abort cancel_reboot completing create delete errnumstr fsdampeningfactor listpids notify \
    pidinfo reboot reconfigure resume schedloglevel setdebug setdebugflags shutdown suspend takeover token top wait_job \
    write";
const OTHER_ENTITIES: &str = "aliases assoc_mgr bbstat burstbuffer daemons dwstat federation frontend licenses \
    reservations slurmd steps topology";

/// The first of some keywords that starts with a word, in any case.
fn keyword(word: &str, known: &[&'static str], others: &str) -> Result<&'static str> {
    let is_meant = |name: &&str| word.len() > 1 && name.starts_with(&word.to_lowercase());
    known.iter().copied().find(is_meant).ok_or_else(|| match others.split_whitespace().find(is_meant) {
        Some(name) => anyhow!("Allot does not support `{name}`"),
        None => Complaint::plain(format!("invalid keyword: {word}")),
    })
}

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (given, words) = OPTIONS.read(words, true, "show|hold|release|requeue|update ...")?;
    OPTIONS.vet_aloud(&given)?;
    let (verb, rest) =
        words.split_first().context("give a command, such as `show job`; there is no interactive mode")?;
    match keyword(verb, &VERBS, OTHER_VERBS)? {
        "show" => print(show(rest, given.has("oneliner")).await?)?,
        "version" => print(format!("slurm {VERSION}\n"))?,
        "ping" => {
            let status = program::connect().await?.ask(&Request::Status, pick!(Status)).await?;
            print(format!("Slurmctld(primary) at {} is UP\n", status.listen))?;
        }
        "update" => update(&mut program::connect().await?, rest).await?,
        verb => {
            let _sheltered = program::outlive_stop()?;
            let ids = rest.iter().map(|word| word.split_once('=').map_or(word.as_str(), |(_, ids)| ids));
            let (targets, mut client, mut failed) = (Target::list(ids)?, program::connect().await?, false);
            anyhow::ensure!(!targets.is_empty(), "too few arguments for keyword:{verb}");
            for target in targets {
                if let Err(error) = steer(&mut client, verb, &target).await {
                    note(format!("{error} for job {}", target.job));
                    failed = true;
                }
            }
            return Ok(u8::from(failed).into());
        }
    }
    Ok(0.into())
}

async fn show(words: &[String], on_one_line: bool) -> Result<String> {
    let (first, rest) = words.split_first().context("too few arguments for keyword:show")?;
    let (entity, name) = first
        .split_once('=')
        .map_or((first.as_str(), rest.first().map(String::as_str)), |(entity, name)| (entity, Some(name)));
    let entity = match keyword(entity.trim_end_matches("Name"), &ENTITIES, OTHER_ENTITIES)? {
        "config" => return show::config(&mut program::connect().await?).await,
        "jobid" => "jobs",
        entity @ ("hostnames" | "hostlist" | "hostlistsorted") => {
            let list = name.map(String::from).or(variable("SLURM_JOB_NODELIST")).context("host list is empty")?;
            let list = if list.starts_with('/') {
                std::fs::read_to_string(&list).with_context(|| format!("cannot read {list}"))?
            } else {
                list
            };
            let mut hosts = hostlist::expand(&list).with_context(|| format!("Invalid hostlist: {list}"))?;
            if entity == "hostlistsorted" {
                hosts.sort_by_key(|host| allot_common::text::natural_key(host));
            }
            return Ok(if entity == "hostnames" { hosts.join("\n") } else { hostlist::compress(&hosts) } + "\n");
        }
        entity => entity,
    };
    let entries = show::entries(&mut program::connect().await?, entity, name).await?;
    let (between, end) = if on_one_line { (" ", "\n") } else { ("\n   ", "\n\n") };
    Ok(if entries.is_empty() {
        format!("No {entity} in the system\n")
    } else {
        entries.iter().map(|lines| lines.join(between) + end).collect()
    })
}

async fn find(client: &mut Client, target: &Target) -> Result<Job> {
    Job::fetch(client, target.job).await?.context("Invalid job id specified")
}

/// A change to a whole job cannot be made to a part of an array.
fn check_whole(job: &Job, target: &Target) -> Result<()> {
    if job.view.state.is_finished() {
        bail!("Job has already finished");
    }
    anyhow::ensure!(
        target.elements.is_none() || job.view.tasks.total() == 1,
        "Allot can do that only to a whole array"
    );
    Ok(())
}

async fn steer(client: &mut Client, verb: &str, target: &Target) -> Result<()> {
    let (job, mut changes) = (find(client, target).await?, Vec::new());
    if verb != "requeue" {
        if verb != "requeuehold" || !job.view.state.is_finished() {
            check_whole(&job, target)?;
        } else {
            bail!("Allot cannot hold a job that has ended");
        }
        changes.push(if verb == "release" { Steer::Resume } else { Steer::Pause });
    }
    if verb.starts_with("requeue") {
        anyhow::ensure!(job.note("requeue").is_none(), "Requested operation is presently disabled");
        anyhow::ensure!(job.note("via").is_none_or(|via| via == "sbatch"), "Only batch jobs are accepted or processed");
        let found = job.records(client, &Wanted { elements: target.elements.clone(), ..Wanted::ALL }).await?;
        anyhow::ensure!(found.iter().any(|record| record.state != State::Pending), "Job is pending execution");
        let selection = target.selection();
        changes
            .extend(found.iter().any(|it| it.state.has_ended()).then_some(Steer::Retry { selection, succeeded: true }));
        let running = found.iter().filter(|it| matches!(it.state, State::Running | State::Completing));
        changes.extend(running.map(|record| Steer::Requeue(record.selection())));
    }
    for change in changes {
        client.tell(&Request::Steer(target.job, change)).await?;
    }
    Ok(())
}

async fn update(client: &mut Client, words: &[String]) -> Result<()> {
    let mut pairs = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let (key, value) = word
            .split_once('=')
            .or_else(|| Some((word, words.next()?)))
            .with_context(|| format!("Invalid input: {word}"))?;
        pairs.push((key.to_lowercase(), value));
    }
    let mut take =
        |keys: &[&str]| pairs.iter().position(|(key, _)| keys.contains(&key.as_str())).map(|at| pairs.remove(at).1);
    if let Some(ids) = take(&["jobid", "job"]) {
        for target in Target::list([ids])? {
            update_job(client, &target, &pairs)
                .await
                .map_err(|error| Complaint::plain(format!("{error} for job {}", target.job)))?;
        }
        return Ok(());
    }
    let names = take(&["nodename", "node"]).and_then(hostlist::expand).context("give JobId= or NodeName=")?;
    let (state, reason) = (take(&["state"]).unwrap_or_default().to_lowercase(), take(&["reason"]));
    let action = match state.as_str() {
        "drain" if pairs.is_empty() => NodeAction::drain(reason.map(Into::into)),
        "resume" | "undrain" | "idle" if pairs.is_empty() => NodeAction::Resume,
        _ => bail!("Allot can give a node only State=DRAIN, with a Reason, or State=RESUME"),
    };
    for name in names {
        client.tell(&Request::Node(name, action.clone())).await?;
    }
    Ok(())
}

async fn update_job(client: &mut Client, target: &Target, pairs: &[(String, &str)]) -> Result<()> {
    let job = find(client, target).await?;
    check_whole(&job, target)?;
    let needs = &job.groups.first().context("Access/permission denied")?.needs;
    let (mut edit, mut changes, cluster) = (Edit::default(), Vec::new(), records::nodes(client).await?);
    let nodes = u64::from(needs.node_count());
    for (key, value) in pairs {
        let invalid = || anyhow!("Invalid {key} value: {value}");
        let count = || value.parse::<u32>().map(u64::from).map_err(|_| invalid());
        let mut select = |is_replaced: fn(&str) -> bool, new: Option<Selector>| {
            let required = edit.required.get_or_insert_with(|| needs.required.clone());
            required.retain(|old| !is_replaced(&old.to_string()));
            required.extend(new);
        };
        match key.as_str() {
            "partition" => select(|old| old.starts_with("partition"), placement::partition(value, &cluster)?),
            "features" => {
                let new = (!value.is_empty()).then(|| placement::constraint(value, &cluster)).transpose()?;
                select(|old| !old.starts_with("partition") && !old.starts_with("node "), new);
            }
            "excnodelist" => {
                let names = hostlist::expand(value).ok_or_else(invalid)?.join(",");
                select(|old| old.starts_with("node notin"), Some(format!("node notin ({names})").parse()?));
            }
            "timelimit" | "timelimit+" | "timelimit-" => {
                let (sign, limit) = (
                    key.chars().chain(value.chars().next()).find(|it| "+-".contains(*it)),
                    value.trim_start_matches(['+', '-']),
                );
                edit.time_limit_ms = Some(match (sign, times::limit(limit).ok_or_else(invalid)?) {
                    (Some('+'), more) => needs.time_limit_ms.map(|ms| ms + more.unwrap_or(0)),
                    (Some(_), less) => needs.time_limit_ms.map(|ms| ms.saturating_sub(less.unwrap_or(0))),
                    (None, limit) => limit,
                });
            }
            "numcpus" => edit.cpus = Some(Cpus::Cores(Milli::whole(count()?.div_ceil(nodes)))),
            "mincpusnode" => edit.cpus = Some(Cpus::Cores(Milli::whole(count()?))),
            "minmemorynode" => edit.mem = Some(amounts::megabytes(value).ok_or_else(invalid)? << 20),
            "gres" => edit.gpus = Some(Milli::whole(amounts::gres(value)?.map_or(0, |(_, count)| count.into()))),
            "arraytaskthrottle" => edit.max_parallel = Some(Some(count()? as u32).filter(|most| *most > 0)),
            "nice" => changes.push(Steer::Priority(value.parse::<i32>().map_err(|_| invalid())?.saturating_neg())),
            "priority" => changes.push(if count()? == 0 {
                Steer::Pause
            } else {
                Steer::Priority(value.parse().map_err(|_| invalid())?)
            }),
            _ => bail!("Allot does not support an update of {key}"),
        }
    }
    if edit != Edit::default() {
        anyhow::ensure!(job.view.tasks.unfinished() > job.view.tasks.running, "Job is no longer pending execution");
        changes.insert(0, Steer::Edit(None, edit));
    }
    for change in changes {
        client.tell(&Request::Steer(target.job, change)).await?;
    }
    Ok(())
}
