//! Calls: the tasks of an open job, each of which is some bytes that a warm runner turns into other bytes.

use std::{fmt, ops::Deref, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_bytes::ByteBuf;

use crate::{
    failure::Failure,
    files::Content,
    limits::MAX_NAME_BYTES,
    refuse,
    spec::{Arrangements, Destination, GroupSpec, TaskSet},
    states::TaskState,
    units::Span,
};

/// Bytes in a result that travels with its report. A larger one is a file.
pub const MAX_INLINE_BYTES: usize = 32 << 10;
/// Bytes in a call's input.
pub const MAX_INPUT_BYTES: usize = 1 << 20;
/// Results and files that one call takes.
pub const MAX_PARTS: usize = 10_000;
/// How long an open job's client may be silent, unless the job says otherwise.
pub const ABANDON_AFTER: Span = Span::seconds(60);

/// Bytes that only clients and runners understand. In JSON they are base64.
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, format = Byte))]
pub struct Blob(pub Arc<[u8]>);

/// One call of a job: its group's place in the job, and its index there. Both count from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CallId(pub u32, pub u32);

/// What a call has returned or raised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = CallValue))]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// The bytes themselves.
    Bytes(Blob),
    /// A file that the job refers to.
    Content(Content),
}

/// Something that a call is given beside its input.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// What an earlier call returns. This one waits for it, and prefers its node.
    Result(CallId),
    /// A file that the job refers to.
    Content(Content),
}

/// A call as its client sends it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewCall {
    /// The next index of its group. One that the job has already is a repeat, and is passed over.
    pub id: CallId,
    /// What listings call its function.
    pub name: String,
    /// What the runner is given.
    pub input: Blob,
    /// And then these.
    #[serde(default)]
    pub parts: Vec<Part>,
}

/// A call as its worker gets it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CallInput {
    /// What the runner is given.
    pub input: Blob,
    /// And then these. A call that was waived has left no value.
    pub parts: Vec<Option<Value>>,
}

/// A call that has ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EndedCall {
    /// Which one.
    pub id: CallId,
    /// How.
    pub state: TaskState,
    /// What its last attempt returned or raised, if it came that far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// A page of the calls that have ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Results {
    /// Some that the client does not have.
    pub calls: Vec<EndedCall>,
    /// The job has ended, and there are no others.
    pub complete: bool,
}

impl NewCall {
    /// The calls whose results it takes.
    pub fn parents(&self) -> impl Iterator<Item = CallId> {
        parents(&self.parts)
    }

    /// Refuses one that is past a limit.
    pub fn check(&self) -> Result<(), Failure> {
        if self.name.len() > MAX_NAME_BYTES || self.name.contains('\0') {
            refuse!("a call's name is past the limit of 1 KiB, or holds a NUL byte");
        }
        if self.input.len() > MAX_INPUT_BYTES {
            refuse!("a call's input is past the limit of 1 MiB; upload it, and give it as a part");
        }
        if self.parts.len() > MAX_PARTS {
            refuse!("a call is past the limit of 10,000 results and files; combine them in several steps");
        }
        Ok(())
    }
}

/// The calls whose results are among some parts.
pub fn parents(parts: &[Part]) -> impl Iterator<Item = CallId> {
    parts.iter().filter_map(|part| if let Part::Result(parent) = part { Some(*parent) } else { None })
}

impl Value {
    /// Its bytes, unless it is a file.
    pub fn inline(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }
}

/// Refuses what a new job cannot have together with calls, or without them.
pub(crate) fn check(groups: &[GroupSpec], arrangements: &Arrangements) -> Result<(), Failure> {
    if groups.iter().all(|group| !group.launch.runner && !matches!(group.tasks, TaskSet::Calls(_))) {
        if arrangements.detach || arrangements.abandon_ms.is_some() {
            refuse!("`detach` and `abandon_after` are for a job of calls");
        }
        return Ok(());
    }
    if arrangements.abandon_ms.is_some_and(|ms| !(1000..=Span::FOREVER.ms).contains(&ms)) {
        refuse!("abandon_after must be from 1 second to 100 years");
    }
    for group in groups {
        let launch = &group.launch;
        if group.tasks != TaskSet::Calls(0) || !launch.runner || launch.command.is_empty() {
            refuse!("each group of a job of calls needs `calls`, and a command that is their runner");
        }
        let goes_to_file = |stream| matches!(stream, &Destination::File(_));
        let unfit = [
            (group.awaited().chain(&group.near).chain(&group.near_each).next().is_some(), "`after` or `near`"),
            (group.needs.nodes.is_some(), "`nodes`"),
            (goes_to_file(&launch.stdout) || goes_to_file(&launch.stderr), "output in files"),
            (launch.with_access || launch.input.is_some() || launch.paced, "`with_access`, input or a reader"),
            (launch.files.as_ref().is_some_and(|files| !files.fetch.is_empty()), "`fetch`"),
        ];
        if let Some((_, what)) = unfit.iter().find(|(is_given, _)| *is_given) {
            refuse!("calls share their runner, and cannot have {what}");
        }
    }
    Ok(())
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_str(&BASE64_STANDARD.encode(&self.0)),
            false => serializer.serialize_bytes(self),
        }
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match deserializer.is_human_readable() {
            true => BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?,
            false => ByteBuf::deserialize(deserializer)?.into_vec(),
        };
        Ok(Self(bytes.into()))
    }
}
