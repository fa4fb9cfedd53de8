//! Job files and configs: every spelling of one means the same, and no value trips the parsers.

use allot_common::{
    codec::{Growing, decode, encode},
    config::Config,
    failure::FailureKind,
    job_file,
    options::Remote,
    plan::Plan,
    spec::JobSpec,
};
use proptest::{
    prelude::*,
    sample::{Index, select, subsequence},
};

type Entries = Vec<(&'static str, &'static str)>;

/// Keys, with values that are valid and read the same in JSON and TOML.
const GROUP: &[(&str, &str)] = &[
    ("name", r#""café""#),
    ("priority", "-3"),
    ("frames", r#""1-20x3""#),
    ("cpus", "0.25"),
    ("mem", r#""4GiB""#),
    ("gpus", "2"),
    ("where", r#"["a=b", "c in (d, e)"]"#),
    ("prefer", r#""ssd""#),
    ("limit", r#"["z", "a"]"#),
    ("provision", r#"["image=a"]"#),
    ("after", "[3, 4]"),
    ("near_each", "3"),
    ("retries", "2"),
    ("max_parallel", "5"),
    ("time_limit", r#""1h30m""#),
    ("env", r#"["K=a b"]"#),
    ("cwd", r#""/srv/é""#),
];
const CONFIG: &[(&str, &str)] = &[
    ("workers", r#"[{"worker_id": "é", "slots": 2.5, "mem": "1G", "labels": {"k": 1}}]"#),
    ("accounts", r#"{"a": {"rate": [1, 2], "burst": "1m"}}"#),
    ("limits", r#"{"pen": {"max": 1, "per": "node"}}"#),
    ("policy", r#""RR""#),
    ("order", r#""shortest""#),
    ("preemption", "true"),
    ("gpu_cost", "0.5"),
    ("lease", "90"),
    ("grace", r#""2s""#),
    ("max_grace", r#""2m""#),
    ("max_output", r#""1M""#),
];
const ODD_VALUES: &[&str] = &[
    "null",
    "true",
    "0",
    "-1",
    "1e300",
    "18446744073709551615",
    r#""""#,
    r#""NaN""#,
    r#""forever""#,
    r#""999999999999999999999h""#,
    r#""9999999999999999T""#,
    r#""\u0000""#,
    "[]",
    "[[1]]",
    "{}",
    r#"{"a": {"rate": [1e15], "max": -1}}"#,
];

fn some_of(entries: &'static [(&'static str, &'static str)]) -> impl Strategy<Value = Entries> {
    subsequence(entries, 1..=entries.len()).prop_shuffle()
}

fn with_command(entries: Entries) -> Entries {
    [entries, vec![("command", r#"["echo", "{task}"]"#)]].concat()
}

fn json(entries: &Entries) -> String {
    let lines: Vec<String> = entries.iter().map(|(key, value)| format!("\"{key}\": {value}")).collect();
    format!("{{\n{}\n}}\n", lines.join(",\n"))
}

fn toml(entries: &Entries) -> String {
    entries.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
}

fn saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))
}

/// Replaces one value, and gives its key.
fn spoil(entries: &mut Entries, which: Index, value: &'static str) -> &'static str {
    let entry = which.get_mut(entries);
    entry.1 = value;
    entry.0
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_job_is_the_same_in_json_in_toml_from_windows_and_on_the_wire(entries in some_of(GROUP).prop_map(with_command)) {
        let spec = job_file::parse(&json(&entries), &Remote).unwrap();
        for text in [toml(&entries), saved_on_windows(&toml(&entries)), saved_on_windows(&json(&entries))] {
            prop_assert_eq!(&job_file::parse(&text, &Remote).unwrap(), &spec);
        }
        prop_assert_eq!(&decode::<Growing<JobSpec>>(&encode(&Growing(&spec)).unwrap()).unwrap().0, &spec);
        prop_assert_eq!(&Plan::new(spec.clone()).unwrap().to_spec().groups, &spec.groups);
    }

    #[test]
    fn an_odd_value_in_a_job_is_taken_or_is_bad_input(
        mut entries in some_of(GROUP).prop_map(with_command), which: Index, value in select(ODD_VALUES),
    ) {
        spoil(&mut entries, which, value);
        for text in [json(&entries), toml(&entries)] {
            let refusal = job_file::parse(&text, &Remote).and_then(Plan::new).err();
            prop_assert!(refusal.is_none_or(|failure| failure.kind == FailureKind::BadInput));
        }
    }

    #[test]
    fn a_config_is_the_same_in_any_order_and_from_windows(mut entries in some_of(CONFIG)) {
        let config = Config::parse(&saved_on_windows(&json(&entries))).unwrap();
        prop_assert_ne!(&config, &Config::default());
        entries.sort_unstable();
        prop_assert_eq!(Config::parse(&json(&entries)).unwrap(), config);
    }

    #[test]
    fn an_odd_value_in_a_config_is_taken_or_its_key_is_named(
        mut entries in some_of(CONFIG), which: Index, value in select(ODD_VALUES),
    ) {
        let key = spoil(&mut entries, which, value);
        if let Err(failure) = Config::parse(&json(&entries)) {
            prop_assert!(failure.message.starts_with(key), "{key}: {failure}");
        }
    }

    #[test]
    fn json_that_is_cut_short_is_refused(entries in some_of(CONFIG), cut: Index) {
        let text = json(&entries);
        let start = &text[..text.floor_char_boundary(1 + cut.index(text.len() - 2))];
        for refusal in [Config::parse(start).unwrap_err(), job_file::parse(start, &Remote).unwrap_err()] {
            prop_assert!(refusal.message.starts_with("not valid JSON"), "{refusal}");
        }
    }
}
