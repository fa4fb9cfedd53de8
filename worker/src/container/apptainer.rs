//! Apptainer's command lines. It keeps nothing of a container whose processes are dead.

use std::{env, ffi::OsString, os::unix::ffi::OsStrExt};

use allot_common::image::is_path;

use super::invocation::{Blueprint, Invocation, Place};
use crate::host::gpus::Vendor;

pub(super) const OWN_EXIT_CODE: i32 = 255;
/// The sources of images that are written without `//`.
const LOCAL_SOURCES: [&str; 4] = ["oci:", "oci-archive:", "docker-archive:", "docker-daemon:"];

/// Everything up to the program.
pub(super) fn begin(
    outer: &mut Invocation,
    plan: &Blueprint,
    place: &Place,
    variables: impl Iterator<Item = (OsString, OsString)>,
) {
    // Without `--no-eval`, a shell would expand the variables' values.
    outer.push(["apptainer", "--silent", "--nocolor", "exec", "--cleanenv", "--no-eval"]);
    outer.push(["--pwd".as_ref(), place.folder.as_os_str()]);
    outer.mount(&plan.mounts);
    outer.push(plan.gpus.map(|vendor| match vendor {
        Vendor::Nvidia => "--nv",
        Vendor::Amd => "--rocm",
    }));
    let own_home = plan.owner.as_ref().map(|owner| owner.home.clone().into()).or_else(|| env::var_os("HOME"));
    for (name, value) in variables {
        if name == "HOME" {
            // Only an option sets this one.
            let is_other = Some(&value) != own_home.as_ref();
            outer.push(is_other.then(|| ["--no-mount=home".into(), "--home".into(), value]).into_iter().flatten());
        } else if is_identifier(name.as_bytes()) {
            outer.variables.insert(OsString::from_iter(["APPTAINERENV_".into(), name]), Some(value));
        }
    }
    outer.push([source(&plan.image)]);
}

/// The arguments that ask whether it can read the image.
pub(super) fn has_image(plan: &Blueprint) -> Vec<String> {
    vec!["inspect".into(), source(&plan.image)]
}

/// A name alone means an image in a registry, as it does to Podman.
fn source(image: &str) -> String {
    let is_complete = is_path(image) || image.contains("://") || LOCAL_SOURCES.iter().any(|it| image.starts_with(it));
    if is_complete { image.into() } else { format!("docker://{image}") }
}

/// It sets variables through a shell, which takes no other names.
fn is_identifier(name: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}
