//! Warnings that only the submitter's machine can give: about the scripts that a job runs, and the active environment.

use std::{
    collections::HashSet,
    env,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use allot_common::spec::{JobSpec, Launch};

/// How other schedulers' options begin in a script.
const DIRECTIVES: [&str; 5] = ["#SBATCH", "#PBS", "#BSUB", "#HQ", "#$"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh"];
/// The variables that name an active environment's folder.
const ENVIRONMENTS: [(&str, &str); 2] = [("VIRTUAL_ENV", "virtualenv"), ("CONDA_PREFIX", "conda environment")];
/// Directives stand at the top of a script.
const HEAD_BYTES: u64 = 64 << 10;
const MAX_HINTS: usize = 10;

pub(super) fn about(spec: &JobSpec) -> Vec<String> {
    let (mut looked_at, mut said) = (HashSet::new(), HashSet::new());
    let launches = spec.groups.iter().map(|group| &*group.launch);
    let distinct = launches.filter(|launch| {
        looked_at.insert((launch.command.first(), shell_operand(launch), &launch.cwd, launch.env.contains_key("PATH")))
    });
    let hints = distinct.flat_map(|launch| [ignored_directives(launch), left_environment(launch)]).flatten();
    hints.filter(|hint| said.insert(hint.clone())).take(MAX_HINTS).collect()
}

/// What a shell is told to run: a script's path, or after `-c` its text.
fn shell_operand(launch: &Launch) -> Option<&str> {
    let (program, arguments) = launch.command.split_first()?;
    let is_shell = SHELLS.contains(&program.rsplit('/').next()?);
    arguments.iter().map(String::as_str).find(|word| is_shell && !word.starts_with('-'))
}

fn ignored_directives(launch: &Launch) -> Option<String> {
    let (script, file) = match shell_operand(launch) {
        Some(script) => (script, in_folder(launch, script)),
        None => launch.command.first().and_then(|program| Some((program.as_str(), locate(launch, program)?)))?,
    };
    let directive = head(&file)?.lines().find_map(|line| {
        let word = line.split_whitespace().next()?;
        DIRECTIVES.into_iter().find(|directive| *directive == word && line.contains('-'))
    })?;
    let other_way = if directive == "#SBATCH" { "submit it with sbatch (see `allot slurm install`), or " } else { "" };
    Some(format!(
        "the {directive} lines in {script} are ignored; {other_way}give them as options, such as --cpus, --mem and \
         --time-limit, or in a job file"
    ))
}

fn left_environment(launch: &Launch) -> Option<String> {
    if launch.env.contains_key("PATH") || launch.image.is_some() {
        return None;
    }
    let mut program = launch.command.first()?.clone();
    if let Some(operand) = shell_operand(launch) {
        program = operand.split_whitespace().next()?.into();
    }
    if program.contains('/') {
        // A path names the same file on the worker, but `#!/usr/bin/env python` looks its interpreter up there.
        let head = head(&in_folder(launch, &program))?;
        let mut words = head.lines().next()?.strip_prefix("#!")?.split_whitespace();
        words.next().filter(|interpreter| interpreter.ends_with("/env"))?;
        program = words.find(|word| !word.starts_with('-'))?.into();
    }
    let file = locate(launch, &program)?;
    // The file itself is often a link that leads out of the environment.
    let folder = file.parent()?.canonicalize().ok()?;
    let holds = |variable: &str| Some(folder.starts_with(Path::new(&env::var_os(variable)?).canonicalize().ok()?));
    let (variable, kind) = ENVIRONMENTS.into_iter().find(|(variable, _)| holds(variable) == Some(true))?;
    Some(format!(
        "`{program}` is {} here, in the active {kind}, but tasks get the worker's environment; \
         add --env PATH --env {variable}, or --env-all",
        file.display()
    ))
}

fn in_folder(launch: &Launch, path: &str) -> PathBuf {
    Path::new(launch.cwd.as_deref().unwrap_or_default()).join(path)
}

/// The file that a program's name means here.
fn locate(launch: &Launch, program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return Some(in_folder(launch, program));
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// The start of a plain file. Reading a pipe or a device could block, or take someone's input.
fn head(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    path.is_file().then(|| File::open(path)?.take(HEAD_BYTES).read_to_end(&mut bytes))?.ok()?;
    (!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into())
}
