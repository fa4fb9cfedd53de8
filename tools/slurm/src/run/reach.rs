//! Keeping Slurm's commands within reach of a script or task.

use std::{
    env,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    install::{install, is_ours},
    job::environment::{BASH_HOOK, USERS_BASH_ENV, Variables},
};

/// Bash reads this after a login profile, which may have set `PATH` anew. The redirections keep it out of `-x` traces.
const HOOK: &str = r#"
{ case :$PATH: in *:"${ALLOT_SLURM_COMMANDS-}":*) ;; *) PATH=${ALLOT_SLURM_COMMANDS:+$ALLOT_SLURM_COMMANDS:}$PATH ;; esac; } 2>/dev/null
if { [ "${ALLOT_SLURM_BASH_ENV-}" ]; } 2>/dev/null; then
    eval "[ ! -e \"$ALLOT_SLURM_BASH_ENV\" ] || . \"$ALLOT_SLURM_BASH_ENV\""
fi
"#;

pub(super) fn on_path(variables: &Variables, name: &str) -> Option<PathBuf> {
    env::split_paths(variables.get("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Puts the commands on the `PATH`, with what that takes in a scratch folder.
pub(super) fn provide_commands(variables: &mut Variables, scratch: &Path) -> Result<()> {
    let mut folder = on_path(variables, "srun").filter(|path| is_ours(path)).unwrap_or_default();
    if !folder.pop() {
        // This node lacks the submitter's folder of commands, or it was not exported.
        folder = scratch.join("slurm-commands");
        install(&folder)?;
        let path = variables.entry("PATH".into()).or_insert_with(|| "/usr/bin:/bin".into());
        *path = format!("{}:{path}", folder.display());
    }
    let hook = scratch.join(BASH_HOOK);
    if !hook.exists() {
        // Other tasks may be doing the same.
        let mut file = tempfile::NamedTempFile::new_in(scratch)?;
        file.write_all(HOOK.as_bytes())?;
        file.persist(&hook)?;
    }
    variables.insert("ALLOT_SLURM_COMMANDS".into(), folder.display().to_string());
    let users = variables.insert("BASH_ENV".into(), hook.display().to_string());
    variables.insert(USERS_BASH_ENV.into(), users.unwrap_or_default());
    Ok(())
}
