//! Naming the tasks that are in some states, so that a later command can concern exactly those.

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    plan::Selection,
    states::TaskState,
    view::RangeView,
    wire::client::Response,
};
use tokio::task::spawn_blocking;

use super::{Service, tasks::stretches};

impl Service {
    pub(super) async fn ranges(
        &self,
        id: JobId,
        among: Selection,
        wanted: Vec<TaskState>,
    ) -> Result<Response, Failure> {
        let (plan, states) = self.states(id).await?;
        let selected = plan.select(&among)?;
        let name = move || {
            let of_group = |one: &(u32, _)| {
                let found = stretches(std::slice::from_ref(one), &states);
                let found = found.filter(|(_, _, state)| wanted.is_empty() || wanted.contains(state));
                let group = &plan.groups[one.0 as usize];
                let ranges = group.layout.ranges(found.flat_map(|(_, positions, _)| positions));
                ranges.into_iter().map(|(tasks, count)| RangeView { group: group.spec.name.clone(), tasks, count })
            };
            Response::Ranges(selected.iter().flat_map(of_group).collect())
        };
        let named = spawn_blocking(name).await;
        named.map_err(|error| Failure::new(FailureKind::Unavailable, format!("internal error: {error}")))
    }
}
