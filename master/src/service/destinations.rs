//! Saying where an attempt's output went, if not to the master.

use allot_common::{
    ids::AttemptId,
    placeholders::{Values, expand},
    plan::Group,
    spec::{Destination, TaskSet},
    view::AttemptView,
};

pub(super) fn with_files(group: &Group, id: AttemptId, view: AttemptView) -> AttemptView {
    let file = |destination: &Destination| match destination {
        Destination::Kept => None,
        Destination::Discarded => Some("/dev/null".into()),
        Destination::File(path) => Some(path_of(group, id, path)),
    };
    AttemptView { stdout_file: file(&group.spec.launch.stdout), stderr_file: file(&group.spec.launch.stderr), ..view }
}

/// As the worker makes it: a relative one starts from the task's folder.
fn path_of(group: &Group, id: AttemptId, path: &str) -> String {
    let (launch, tasks, index) = (&group.spec.launch, &group.spec.tasks, group.layout.index(id.position));
    let line = if let TaskSet::Lines(lines) = tasks { lines.get(id.position) } else { None };
    let frames =
        Vec::from_iter(group.layout.frames(id.position).take_while(|_| matches!(tasks, TaskSet::Frames { .. })));
    let named = tasks.values(id.position);
    let values = Values { launch, job: Some(id.job), index, attempt: id.number, line, frames: &frames, named: &named };
    let folder = expand(launch.cwd.as_deref().unwrap_or_default(), values);
    std::path::Path::new(&*folder).join(&*expand(path, values)).display().to_string()
}
