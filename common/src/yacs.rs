//! YACS requests: map and reduce tasks that only sleep.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    document::{from_json, interpret, optional_scalar},
    failure::Failure,
    spec::{GroupSpec, JobSpec, TaskSet, Upstream},
    units::Span,
};

/// A YACS request.
#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub(crate) struct Request {
    #[serde(default, deserialize_with = "optional_scalar")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::openapi::Scalar>))]
    job_id: Option<String>,
    map_tasks: Vec<Task>,
    reduce_tasks: Vec<Task>,
}

/// Its `task_id` is only a name, and tasks are known by their place in the list.
#[derive(Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = YacsTask))]
struct Task {
    duration: Span,
}

/// Reads one request.
pub fn parse(text: &str) -> Result<JobSpec, Failure> {
    from_document(from_json(text)?)
}

pub(crate) fn is_request(document: &Value) -> bool {
    document.get("map_tasks").is_some() || document.get("reduce_tasks").is_some()
}

pub(crate) fn from_document(document: Value) -> Result<JobSpec, Failure> {
    let request: Request = interpret(document)?;
    let durations = |tasks: &[Task]| tasks.iter().map(|task| task.duration.ms).collect();
    Ok(map_reduce(
        request.job_id.unwrap_or_else(|| "yacs".into()),
        durations(&request.map_tasks),
        durations(&request.reduce_tasks),
    ))
}

/// A job with the groups `map` and `reduce`, whose tasks sleep for the given times.
pub fn map_reduce(name: String, maps_ms: Vec<u64>, reduces_ms: Vec<u64>) -> JobSpec {
    let group = |name: &str, ms, after| GroupSpec {
        name: name.into(),
        tasks: TaskSet::Sleeps { ms },
        after,
        ..GroupSpec::default()
    };
    let groups = vec![group("map", maps_ms, vec![]), group("reduce", reduces_ms, vec![Upstream::Group(0)])];
    JobSpec { name, groups, ..JobSpec::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_only_ever_sleeps() {
        let text = r#"{"job_id": 0, "command": ["rm"], "map_tasks": [{"task_id": "0_M0", "duration": 1.5}], "reduce_tasks": []}"#;
        assert_eq!(parse(text), Ok(map_reduce("0".into(), vec![1500], vec![])));
    }
}
