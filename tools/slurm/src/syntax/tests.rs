//! The parsers, on examples and on seeded random input.

use fastrand::Rng;

use super::{
    amounts, directives,
    getopt::{Given, Table},
    hostlist,
    ids::Target,
    options::{SALLOC, SBATCH, SRUN},
    pattern::Subject,
    times,
};
use crate::job::{placement, shape::Wishes};

const SEEDS: u64 = 3000;
const SCRAPS: [&str; 40] = [
    "-",
    "--",
    "=",
    " ",
    "\t",
    "\n",
    "\r\n",
    "#",
    "#SBATCH ",
    "\"",
    "'",
    "\\",
    "é",
    "\u{feff}",
    "0",
    "1",
    "07",
    "4294967295",
    "99999999999999999999",
    ":",
    ",",
    "%",
    "[",
    "]",
    "(",
    ")",
    "&",
    "|",
    "_",
    ".",
    "@",
    "G",
    "N",
    "j",
    "now",
    "+",
    "gpu",
    "mem",
    "array",
    "B",
];

fn noise(rng: &mut Rng) -> String {
    (0..rng.usize(..10)).map(|_| SCRAPS[rng.usize(..SCRAPS.len())]).collect()
}

/// Some options with values, and one of the ways to write them.
fn options(rng: &mut Rng, table: Table, value: fn(&mut Rng) -> String) -> (Given, Vec<Vec<String>>) {
    let (all, mut given, mut written) = (Vec::from_iter(table.all()), Vec::new(), Vec::new());
    for _ in 0..rng.usize(..6) {
        let known = all[rng.usize(..all.len())];
        let (name, value) = (known.name, if known.needs_value { value(rng) } else { String::new() });
        written.push(match (known.letter.filter(|_| rng.bool()), known.needs_value) {
            (Some(letter), true) if rng.bool() && !value.is_empty() => vec![format!("-{letter}{value}")],
            (Some(letter), true) => vec![format!("-{letter}"), value.clone()],
            (Some(letter), false) => vec![format!("-{letter}")],
            (None, true) if rng.bool() => vec![format!("--{name}"), value.clone()],
            (None, true) => vec![format!("--{name}={value}")],
            (None, false) => vec![format!("--{name}")],
        });
        given.push((name, value));
    }
    (Given(given), written)
}

#[test]
fn options_are_read_back_however_they_are_written() {
    for seed in 0..SEEDS {
        let (rng, table) = (&mut Rng::with_seed(seed), [SBATCH, SRUN, SALLOC][seed as usize % 3]);
        let (given, written) = options(rng, table, noise);
        let rest = vec!["program".to_string(), noise(rng)];
        assert_eq!(
            table.split([written.concat(), rest.clone()].concat(), false).unwrap(),
            (given, rest),
            "seed {seed}"
        );
    }
}

#[test]
fn directives_are_read_back_from_a_script_however_it_is_saved() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let (given, written) = options(rng, SBATCH, |rng| noise(rng).replace(['\r', '\n'], ""));
        let mut script = "#!/bin/sh\n".to_string();
        for words in written {
            let quoted = words.iter().map(|word| format!(" \"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")));
            let after = ["\n", " # why\n", "\n\n", "\n  # --hold\n", "\n##SBATCH --hold\n"][rng.usize(..5)];
            script += &format!("#SBATCH{}{after}", String::from_iter(quoted));
        }
        script += "echo\n#SBATCH --hold\n";
        let windows = format!("\u{feff}{}", script.replace('\n', "\r\n"));
        assert_eq!(directives::cleaned(windows.as_bytes()).unwrap(), script.as_bytes(), "seed {seed}");
        assert_eq!(directives::read(&script).unwrap(), given, "seed {seed}");
    }
}

#[test]
fn no_input_makes_a_parser_panic() {
    let subject =
        Subject { job: allot_common::ids::JobId(7), index: Some(1), name: "n", user: "u", node: "a", step: None };
    let mut understood = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let text = noise(rng);
        let verdicts = [
            SRUN.split(vec![format!("-{text}"), noise(rng)], rng.bool()).is_ok(),
            directives::read(&format!("#!/bin/sh\n#SBATCH {text}")).is_ok(),
            directives::cleaned(text.as_bytes()).is_ok(),
            amounts::megabytes(&text).is_some(),
            amounts::gres(&text).is_ok(),
            amounts::forewarning(&text).is_some(),
            times::limit(&text).is_some(),
            times::moment(&text, true).is_some(),
            hostlist::expand(&text).is_some(),
            Target::read(&text).is_some(),
            placement::constraint(&text, &[]).is_ok(),
            subject.fill(&text) != text,
        ];
        understood += verdicts.iter().filter(|ok| **ok).count() as u64;
        let (mut given, _) = options(rng, SBATCH, |rng| ["1", "3", "1000000", "0", "2-4"][rng.usize(..5)].into());
        given.0.retain(|(name, _)| !["nodefile", "nodes"].contains(name));
        if let Ok(wishes) = Wishes::read(&given)
            && let Ok(shape) = wishes.shape(&given, &[])
        {
            assert!(wishes.needs(&shape).node_count() >= 1, "seed {seed}");
        }
    }
    assert!((SEEDS..10 * SEEDS).contains(&understood), "{understood}");
}

#[test]
fn a_list_of_hosts_survives_being_compressed() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let host = |_| match rng.u8(..8) {
            0 => "login".into(),
            stem => format!("{}{:02$}", ["n", "gpu-a"][usize::from(stem == 1)], rng.u8(7..13), rng.usize(1..4)),
        };
        let hosts = Vec::from_iter((0..seed % 12).map(host));
        assert_eq!(hostlist::expand(&hostlist::compress(&hosts)), Some(hosts), "seed {seed}");
    }
}

#[test]
fn each_option_is_in_one_list_and_on_the_docs_page() {
    let page = include_str!("../../../../docs/slurm.md");
    for table in [SBATCH, SRUN, SALLOC] {
        for known in table.all() {
            let is_same = |other: &super::getopt::Known| {
                other.name == known.name || (other.letter.is_some() && other.letter == known.letter)
            };
            assert_eq!(table.all().filter(is_same).count(), 1, "{}", known.name);
            assert!(page.contains(&format!("`--{}`", known.name)), "docs/slurm.md lacks --{}", known.name);
        }
    }
}

#[test]
fn times_and_sizes_have_slurms_forms() {
    for (text, minutes) in [("90", 90), ("1:01", 2), ("1:30:00", 90), ("1-2", 1560), ("1-0:30", 1470), ("0-0:0:1", 1)] {
        assert_eq!(times::limit(text), Some(Some(minutes * 60_000)), "{text}");
    }
    assert_eq!(["0", "UNLIMITED", "1:2:3:4", "1h"].map(times::limit), [Some(None), Some(None), None, None]);
    assert_eq!(
        ["4000", "4G", "4gb", "1k", "1.5G"].map(amounts::megabytes),
        [Some(4000), Some(4096), Some(4096), Some(1), None]
    );
    let noon = times::moment("2031-05-17T12:00:00", true);
    assert!(
        noon.is_some()
            && ["2031-05-17T12:00", "05/17/31-12:00", "2031-05-17Tnoon"]
                .iter()
                .all(|it| times::moment(it, true) == noon)
    );
    assert!(
        ["now+1hour", "now+90", "16:00", "4pm", "teatime", "tomorrow"]
            .iter()
            .all(|it| times::moment(it, true) > Some(times::now_ms()))
    );
}
