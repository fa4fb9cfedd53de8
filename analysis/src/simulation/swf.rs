//! Traces in the Standard Workload Format: a one-task job for each row.

use std::sync::Arc;

use allot_common::{
    failure::Failure,
    limits::MAX_NODES,
    refuse,
    spec::{Cpus, GroupSpec, JobSpec, Launch, Needs},
    text::{excerpt, without_bom},
    units::{Milli, Span},
};

use super::Workload;

const FIELDS: usize = 18;

impl Workload {
    /// The jobs of a trace. Partial runs, and rows without positive cores and run time, are counted and left out.
    pub fn from_swf(text: &str) -> Result<Self, Failure> {
        Self::read_swf(text, false)
    }

    /// The same, but each job is a gang with one core on each of its nodes.
    pub fn gangs_from_swf(text: &str) -> Result<Self, Failure> {
        Self::read_swf(text, true)
    }

    fn read_swf(text: &str, as_gangs: bool) -> Result<Self, Failure> {
        let mut workload = Self::default();
        for (line, number) in without_bom(text).lines().zip(1..) {
            let fields: Vec<&str> = line.split(';').next().unwrap_or("").split_whitespace().collect();
            if !fields.is_empty() {
                workload.add_row(&fields, as_gangs).map_err(|failure| failure.at(format!("line {number}")))?;
            }
        }
        workload.jobs.sort_by_key(|job| job.at_ms);
        Ok(workload)
    }

    fn add_row(&mut self, fields: &[&str], as_gangs: bool) -> Result<(), Failure> {
        if fields.len() != FIELDS {
            refuse!("an SWF row has {FIELDS} fields, and this one has {}; mend it, or start it with `;`", fields.len());
        }
        // A job that ran in parts has a row for each, with status 2, 3 or 4, besides the one that sums them up.
        if matches!(thousandths(fields, 11)?, Some(2000 | 3000 | 4000)) {
            self.left_out += 1;
            return Ok(());
        }
        let Some(at_ms) = thousandths(fields, 2)? else { refuse!("the submit time (field 2) is unknown; give one") };
        let positive = |field| thousandths(fields, field).map(|value| value.filter(|value| *value > 0));
        let (cores, time_limit_ms) = (thousandths(fields, 8)?.or(thousandths(fields, 5)?), positive(9)?);
        let (Some(cores @ 1..), Some(run_ms)) = (cores, positive(4)?) else {
            self.left_out += 1;
            return Ok(());
        };
        if as_gangs && cores > Milli::whole(MAX_NODES.into()).0 {
            refuse!("a gang of {} nodes is past the limit of {MAX_NODES}", Milli(cores));
        }
        let (cores, nodes) =
            if as_gangs { (Milli::ONE, Some(cores.div_ceil(1000) as u32)) } else { (Milli(cores), None) };
        let group = GroupSpec {
            name: "main".into(),
            launch: Arc::new(Launch { sleep_ms: run_ms.min(time_limit_ms.unwrap_or(run_ms)), ..Launch::default() }),
            needs: Needs { cpus: Cpus::Cores(cores), nodes, time_limit_ms, ..Needs::default() },
            ..GroupSpec::default()
        };
        self.add(at_ms, JobSpec { name: excerpt(fields[0]).into(), groups: vec![group], ..JobSpec::default() })
    }
}

/// A field, counted from 1, times 1000. A negative one is unknown.
fn thousandths(fields: &[&str], field: usize) -> Result<Option<u64>, Failure> {
    match fields[field - 1].parse::<f64>().map(|value| value * 1000.0) {
        Ok(value) if value <= Span::FOREVER.ms as f64 => Ok((value >= 0.0).then_some(value.round() as u64)),
        _ => refuse!("field {field} is `{}`; give a number up to 3 billion, or -1", excerpt(fields[field - 1])),
    }
}
