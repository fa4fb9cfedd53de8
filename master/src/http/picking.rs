//! What several routes take to pick jobs, and tasks of a job.

use allot_common::{document::optional_scalar, openapi::Scalar, when::When, wire::client::JobFilter};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{error::Result, input};

/// Which jobs are meant.
#[derive(Default, Deserialize, IntoParams, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    /// Only these states, with commas between them.
    #[param(example = "waiting,running")]
    state: Option<String>,
    /// Only this account's.
    account: Option<String>,
    /// Only those whose name holds this, in any case.
    name: Option<String>,
    /// Only those that the token of this name submitted.
    user: Option<String>,
    /// Only those that the caller's token submitted.
    mine: bool,
    /// Only those that have, or had, an attempt on this node.
    node: Option<String>,
    /// Only those submitted since: a duration ago, a date or a time, in the master's zone unless it names one.
    #[serde(deserialize_with = "optional_scalar")]
    #[param(value_type = Option<String>, example = "7d")]
    #[schema(value_type = Option<Scalar>)]
    since: Option<When>,
    /// Only those submitted before.
    #[serde(deserialize_with = "optional_scalar")]
    #[param(value_type = Option<String>, example = "1h")]
    #[schema(value_type = Option<Scalar>)]
    until: Option<When>,
}

impl Filter {
    pub(super) fn checked(self) -> Result<JobFilter> {
        let Self { state, account, name, user, mine, node, since, until } = self;
        let states = input::states(state.as_deref())?;
        Ok(JobFilter { states, account, name, user, mine, node, since, until, before: None, limit: None })
    }
}

/// Declares a body that has `group` and `tasks` beside its own fields. serde's `flatten` cannot refuse unknown keys.
macro_rules! with_selection {
    ($(#[$doc:meta])* $body:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $body {
            /// Only this group.
            group: Option<String>,
            /// Only these indices, such as `7` or `"1-10,15"`.
            #[serde(default, deserialize_with = "allot_common::document::optional_scalar")]
            #[schema(value_type = Option<allot_common::openapi::Scalar>)]
            tasks: Option<String>,
            $($fields)*
        }

        impl $body {
            fn selection(&self) -> allot_common::plan::Selection {
                allot_common::plan::Selection { group: self.group.clone(), tasks: self.tasks.clone() }
            }
        }
    };
}
pub(super) use with_selection;
