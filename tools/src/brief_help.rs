//! A short help for the commands that take a job's many options. `allot help COMMAND` has them all in full.

use clap::Command;

/// These are described; every other option is only named, under its heading.
const EVERYDAY: [&str; 17] = [
    "command",
    "file",
    "name",
    "wait",
    "dry_run",
    "prefix",
    "array",
    "frames",
    "each_line",
    "each_row",
    "grid",
    "cpus",
    "mem",
    "gpus",
    "after",
    "retries",
    "time_limit",
];
const WIDTH: usize = 100;
const INDENT: usize = 34;

/// `root` must be built, so that it has handed the global options down.
pub(crate) fn shortened(root: Command) -> Command {
    root.mut_subcommand("submit", shorten).mut_subcommand("run", shorten)
}

fn shorten(command: Command) -> Command {
    let is_everyday = |option: &clap::Arg| EVERYDAY.contains(&option.get_id().as_str());
    let mut headings = Vec::<(&str, Vec<String>)>::new();
    for option in command.get_arguments().filter(|option| !is_everyday(option) && !option.is_hide_set()) {
        let (heading, flag) =
            (option.get_help_heading().unwrap_or("General"), option.get_long().map(|long| format!("--{long}")));
        match headings.iter_mut().find(|(known, _)| *known == heading) {
            Some((_, flags)) => flags.extend(flag),
            None => headings.push((heading, Vec::from_iter(flag))),
        }
    }
    let mut text = format!("More options, which `allot help {}` describes:\n", command.get_name());
    for (heading, flags) in headings {
        let mut line = format!("  {heading:0$}", INDENT - 3);
        for flag in flags {
            if line.len() + flag.len() >= WIDTH {
                text += &(std::mem::replace(&mut line, " ".repeat(INDENT - 1)) + "\n");
            }
            line += &format!(" {flag}");
        }
        text += &(line + "\n");
    }
    let text = format!("{text}\n{}", command.get_after_help().map(ToString::to_string).unwrap_or_default());
    command
        .after_help(text)
        .mut_args(|option| if is_everyday(&option) { option.help_heading(None) } else { option.hide(true) })
}
