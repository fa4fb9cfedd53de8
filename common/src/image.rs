//! Container images, and which runtimes take which.

use crate::{
    failure::Failure,
    offer::{Capabilities, Capability},
    refuse,
    states::named,
    text::excerpt,
};

const MAX_REFERENCE_BYTES: usize = 4096;
/// Sources of images that Podman does not know.
const APPTAINER_SOURCES: [&str; 3] = ["library://", "oras://", "shub://"];
/// Sources of images that Apptainer does not know. Podman names the images that it builds `localhost/…`.
const PODMAN_SOURCES: [&str; 2] = ["localhost/", "containers-storage:"];

named! {
    /// A program that runs containers.
    Runtime {
        /// Podman
        Podman = "podman",
        /// Apptainer
        Apptainer = "apptainer",
    }
}

impl Runtime {
    /// Whether it can run an image.
    pub fn takes(self, image: &str) -> bool {
        only_runtime(image).is_none_or(|only| only == self)
    }

    /// What a worker that has it can do, beside [`Capability::Containers`].
    pub fn capability(self) -> Capability {
        match self {
            Self::Podman => Capability::Podman,
            Self::Apptainer => Capability::Apptainer,
        }
    }
}

impl Capabilities {
    /// Takes out those that need other container runtimes than these.
    pub fn keep_runtimes(&mut self, runtimes: &[Runtime]) {
        Runtime::ALL.iter().filter(|it| !runtimes.contains(it)).for_each(|it| self.remove(it.capability()));
        if runtimes.is_empty() {
            self.remove(Capability::Containers);
        }
    }
}

/// Whether an image is a file or a folder on the worker.
pub fn is_path(image: &str) -> bool {
    image.starts_with(['/', '.']) || (image.ends_with(".sif") && !image.contains(':'))
}

fn only_runtime(image: &str) -> Option<Runtime> {
    let is_from = |sources: &[&str]| sources.iter().any(|source| image.starts_with(source));
    if is_path(image) || is_from(&APPTAINER_SOURCES) {
        return Some(Runtime::Apptainer);
    }
    is_from(&PODMAN_SOURCES).then_some(Runtime::Podman)
}

/// What a worker must be able to do to run an image.
pub(crate) fn capability(image: &str) -> Capability {
    only_runtime(image).map_or(Capability::Containers, Runtime::capability)
}

/// Refuses what no runtime could take for an image.
pub(crate) fn check(image: &str) -> Result<(), Failure> {
    if image.len() > MAX_REFERENCE_BYTES {
        refuse!("--image is past the limit of {MAX_REFERENCE_BYTES} bytes");
    }
    if image.is_empty() || image.starts_with(['-', ' ', '~']) || image.contains(char::is_control) {
        refuse!("`{}` names no image; give a name such as python:3.12, or the path of a .sif file", excerpt(image));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::{
        Capability::{Apptainer, Containers, Podman},
        *,
    };

    #[test]
    fn an_image_needs_the_runtime_that_can_read_it() {
        for (image, needed) in [
            ("python:3.12", Containers),
            ("docker://registry.example/tool:v1.sif", Containers),
            ("oci-archive:/images/tool.tar", Containers),
            ("tool.sif", Apptainer),
            ("./root", Apptainer),
            ("oras://registry.example/tool:1", Apptainer),
            ("localhost/tool", Podman),
        ] {
            assert_eq!((check(image).is_ok(), capability(image)), (true, needed), "{image}");
        }
        assert!(["", "--privileged", "a\r", "~/a.sif"].into_iter().all(|image| check(image).is_err()));
    }
}
