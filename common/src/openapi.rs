//! OpenAPI schemas of the types whose JSON form is not their shape in Rust.

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{
        KnownFormat, ObjectBuilder, Ref, RefOr, Schema, SchemaFormat, Type,
        schema::{AnyOfBuilder, SchemaType},
    },
};

use crate::{
    job_file::{JOB_KEYS, JobOptions},
    options::GroupOptions,
    selector::Selector,
    units::{Milli, Moment, Size, Span},
    yacs,
};

/// A string, a number or a boolean, read as the command line would read it.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "only the schema is used")]
pub enum Scalar {
    Text(String),
    Number(f64),
    Boolean(bool),
}

/// A list of strings or numbers, or a lone one.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "only the schema is used")]
pub enum Scalars {
    List(Vec<Scalar>),
    Lone(Scalar),
}

/// An object, or a list of `K=V` texts.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "only the schema is used")]
pub enum Pairs {
    Table(std::collections::BTreeMap<String, Scalar>),
    List(Scalars),
}

/// Names and the values that they take: an object of lists, or `NAME=A,B`.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "only the schema is used")]
pub enum SomeAxes {
    Table(std::collections::BTreeMap<String, Scalars>),
    Text(String),
}

/// The last name changes fastest. Those of one object count in alphabetical order.
#[derive(ToSchema)]
#[serde(untagged)]
#[expect(missing_docs, reason = "only the schema is used")]
pub enum Axes {
    List(Vec<SomeAxes>),
    Lone(SomeAxes),
}

/// Each form that a job file may take.
pub struct JobFile;

impl PartialSchema for JobFile {
    fn schema() -> RefOr<Schema> {
        let forms = AnyOfBuilder::new().description(Some("A job of groups, a job of one group, or a YACS request."));
        let forms = forms.item(Ref::from_schema_name(JobOptions::name())).item(lone_group());
        Schema::AnyOf(forms.item(yacs::Request::schema()).build()).into()
    }
}

impl ToSchema for JobFile {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        schemas.push((JobOptions::name().into(), JobOptions::schema()));
        JobOptions::schemas(schemas);
        yacs::Request::schemas(schemas);
    }
}

/// A group's keys beside the job's own.
fn lone_group() -> RefOr<Schema> {
    let mut schema = GroupOptions::schema();
    if let (RefOr::T(Schema::Object(group)), RefOr::T(Schema::Object(job))) = (&mut schema, JobOptions::schema()) {
        group.properties.extend(job.properties.into_iter().filter(|(key, _)| JOB_KEYS.contains(&key.as_str())));
        group.description = Some("A job of one group, with that group's keys at the top.".into());
    }
    schema
}

macro_rules! schema {
    ($type:ty, $schema_type:expr, $format:expr, $description:literal) => {
        impl PartialSchema for $type {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new().schema_type($schema_type).format($format).description(Some($description)).into()
            }
        }

        impl ToSchema for $type {}
    };
}

schema!(Milli, Type::Number, None, "Cores or GPUs, to a thousandth.");
schema!(Moment, Type::String, Some(SchemaFormat::KnownFormat(KnownFormat::DateTime)), "RFC 3339, with milliseconds.");
schema!(Selector, Type::String, None, "A selector of labels, such as `gpu_type in (a100, h100)`.");
schema!(Size, SchemaType::from_iter([Type::String, Type::Number]), None, "`512M`, `4GiB` or bytes.");
schema!(
    Span,
    SchemaType::from_iter([Type::String, Type::Number]),
    None,
    "`90s`, `1h30m`, `01:30:00`, `2-00:00:00` or seconds."
);
