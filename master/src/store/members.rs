//! The members of gangs. Their attempt's own row is that of rank 0.

use std::{collections::HashMap, ops::Range, sync::Arc};

use allot_common::{
    ids::{AttemptId, JobId, NodeId},
    states::Outcome,
    wire::worker::{Consumption, Ending},
};
use allot_core::{
    gang::{GangProgress, GangRecord, Member},
    room::Room,
};
use anyhow::Result;

use super::{
    attempts::gpus_json,
    database::{Database, Row, Value, params},
};

const OF_ATTEMPT: &str = "job = $1 AND place = $2 AND task = $3 AND number = $4";

fn key<'a>(id: AttemptId, rest: &[Value<'a>]) -> Vec<Value<'a>> {
    [&params![id.job.0, id.group, id.position, id.number][..], rest].concat()
}

pub(super) fn apply(db: &mut dyn Database, id: AttemptId, record: &GangRecord) -> Result<()> {
    let mut update = |changes: &str, values: &[Value]| {
        db.execute(&format!("UPDATE members SET {changes} WHERE {OF_ATTEMPT} AND rank = $5"), &key(id, values))
    };
    match record {
        GangRecord::Formed(members) => {
            members.iter().zip(0..).try_for_each(|(member, rank)| insert(db, id, rank, member))
        }
        GangRecord::Enlisted(rank) => update("enlisted = 1", params![*rank]),
        GangRecord::Cleared(port) => update("port = $6", params![0, u32::from(*port)]),
        GangRecord::Ended(rank, Ending { outcome, exit_code, signal, message, ran_ms, used, .. }) => {
            let (peak_mem, cpu_us) = used.map(|used| (used.peak_mem, used.cpu_us)).unzip();
            update(
                "outcome = $6, exit_code = $7, signal = $8, message = $9, ran_ms = $10, peak_mem = $11, cpu_us = $12",
                params![*rank, outcome.name(), *exit_code, *signal, message.as_ref(), *ran_ms, peak_mem, cpu_us],
            )
        }
    }
}

fn insert(db: &mut dyn Database, id: AttemptId, rank: u32, Member { node, address, grant }: &Member) -> Result<()> {
    let sql = "INSERT INTO members (job, place, task, number, rank, node, address, cpus, mem, gpus, enlisted) \
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0)";
    let gpus = gpus_json(grant)?;
    db.execute(sql, &key(id, params![rank, node.0, address, grant.cpus, grant.mem, gpus.as_ref()]))
}

/// By rank.
pub(super) fn of(db: &mut dyn Database, id: AttemptId) -> Result<Arc<[Member]>> {
    let member = |row: Row| {
        let grant =
            Room { cpus: row.integer(2)?, mem: row.integer(3)?, gpus: row.optional(4, Row::json)?.unwrap_or_default() };
        Ok(Member { node: NodeId(row.integer(0)?), address: row.string(1)?, grant })
    };
    let sql = format!("SELECT node, address, cpus, mem, gpus FROM members WHERE {OF_ATTEMPT} ORDER BY rank");
    Ok(db.all(&sql, &key(id, &[]), member)?.into())
}

pub(super) fn progress(db: &mut dyn Database, id: AttemptId) -> Result<GangProgress> {
    let sql = format!(
        "SELECT rank, enlisted, port, outcome, exit_code, signal, message, ran_ms, peak_mem, cpu_us \
         FROM members WHERE {OF_ATTEMPT} ORDER BY rank"
    );
    let mut progress = GangProgress::default();
    db.query(&sql, &key(id, &[]), &mut |row| {
        let rank = row.integer(0)?;
        progress.port = progress.port.or(row.optional(2, Row::integer)?);
        match row.optional(3, |row, column| row.named(column, Outcome::from_name))? {
            Some(outcome) => progress.endings.push((rank, ending(row, outcome)?)),
            None => progress.enlisted.extend((row.integer::<u8>(1)? == 1).then_some(rank)),
        }
        Ok(())
    })?;
    Ok(progress)
}

fn ending(row: Row, outcome: Outcome) -> Result<Ending> {
    let used = row.optional(8, Row::integer)?.zip(row.optional(9, Row::integer)?);
    Ok(Ending {
        exit_code: row.optional(4, Row::integer)?,
        signal: row.optional(5, Row::integer)?,
        message: row.optional(6, Row::string)?,
        used: used.map(|(peak_mem, cpu_us)| Consumption { peak_mem, cpu_us }),
        ..Ending::plain(outcome, row.integer(7)?)
    })
}

/// The nodes after rank 0 of some of a group's tasks, by position and attempt number.
pub(super) fn other_nodes(
    db: &mut dyn Database,
    job: JobId,
    group_id: u32,
    tasks: &Range<u32>,
) -> Result<HashMap<(u32, u32), Vec<u32>>> {
    let sql = "SELECT task, number, node FROM members \
               WHERE job = $1 AND place = $2 AND task >= $3 AND task < $4 AND rank > 0 ORDER BY task, number, rank";
    let mut nodes = HashMap::<_, Vec<_>>::new();
    db.query(sql, params![job.0, group_id, tasks.start, tasks.end], &mut |row| {
        nodes.entry((row.integer(0)?, row.integer(1)?)).or_default().push(row.integer(2)?);
        Ok(())
    })?;
    Ok(nodes)
}
