//! Required and preferred labels.

use allot_common::wire::client::NodeAction;

use crate::farm::Farm;

#[test]
fn each_kind_of_term_keeps_its_nodes() {
    let cases: [(&[&str], &str); 8] = [
        (&["k=4", "k==4", "k in (4, 5)", "k IN(4)", "k>3,k<5"], "listed"),
        (&["k!=4", "k notin (4, 5)", "k not in (4)"], "absent other"),
        (&["k"], "listed other"),
        (&["!k"], "absent"),
        (&["k>4", "k<4"], ""),
        (&["k && k!=4"], "other"),
        (&["!k || k=4"], "absent listed"),
        (&["node=other"], "other"),
    ];
    for (selectors, nodes) in cases {
        for selector in selectors {
            let mut farm = Farm::of(&["absent 1", "listed 1 k=4", "other 1 k=x"]);
            let job = farm.start(&format!("sleep = 1; array = '1-3'; where = '{selector}'"));
            assert_eq!(farm.ran_on(job), nodes, "{selector}");
        }
    }
}

#[test]
fn repeated_requirements_must_all_hold() {
    let mut farm = Farm::of(&["a 9 ssd=1", "b 1 ssd=1 zone=west", "c 9 zone=west"]);
    let job = farm.submit("sleep = 1; array = '1-2'; where = ['ssd', 'zone=west']");
    assert_eq!(farm.finish().ran_on(job), "b b");
}

#[test]
fn preferences_narrow_in_order_hold_as_a_whole_and_never_delay() {
    let mut farm = Farm::of(&["none 1", "half 1 ssd=1", "second 1 ssd=1 big=1", "first 1 z=w", "z 1 z=w ssd=1 big=1"]);
    let job = farm.submit("sleep = 1; array = '1-5'; prefer = ['z=w', 'ssd,big']");
    assert_eq!((farm.finish().ran_on(job), farm.starts(job)), ("z first second half none".into(), vec![0.0; 5]));
}

#[test]
fn labelling_a_live_node_starts_and_stops_the_flow() {
    let mut farm = Farm::of(&["a 1"]);
    let job = farm.submit("sleep = 1; array = '1-2'; where = 'ssd'");
    for (at, value) in [(5.0, Some("1")), (5.5, None), (20.0, Some("1"))] {
        farm.at(at).act("a", NodeAction::Label(vec![("ssd".into(), value.map(String::from))]));
    }
    assert_eq!(farm.finish().starts(job), [5.0, 20.0]);
}
