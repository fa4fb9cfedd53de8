//! OpenAPI schemas of the types whose JSON form is not their shape in Rust.

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type, schema::SchemaType},
};

use crate::{
    selector::Selector,
    units::{Milli, Moment, Size, Span},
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
