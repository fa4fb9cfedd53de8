//! The OpenAPI schema of a job file.

use utoipa::{
    PartialSchema, ToSchema,
    openapi::{Ref, RefOr, Schema, schema::AnyOfBuilder},
};

use crate::{
    job_file::{JOB_KEYS, JobOptions},
    options::GroupOptions,
    yacs,
};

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
