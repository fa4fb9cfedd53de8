//! The report as one HTML page that needs no other file.

use std::collections::BTreeMap;

use allot_common::text::printable;
use html_escape::encode_text;

use crate::{
    charts::Chart,
    stats::{PolicyStats, Summary},
    wording::duration,
    workers::Workers,
};

const HEAD: &str = include_str!("page/head.html");
const DEFINITIONS: &str = include_str!("page/definitions.html");
/// The page lists this many sizes of worker, the largest first.
const MOST_SIZES: usize = 12;

pub(crate) fn render(
    sources: &[String],
    workers: &Workers,
    conclusion: Option<&str>,
    policies: &[PolicyStats],
    charts: &[Chart],
) -> String {
    let sources = each(sources, |source| format!(" <code>{}</code>", encode_text(&printable(source))));
    let figures = match policies {
        [] => "<p>There are no jobs to analyze. <code>allot generate 20 --wait</code> runs some.</p>\n".into(),
        _ => table(policies) + DEFINITIONS,
    };
    let charts = each(charts, |chart| format!("<figure>\n{}</figure>\n", chart.svg));
    let conclusion = each(conclusion, |text| format!("<p><strong>{text}</strong></p>\n"));
    format!("{HEAD}<h1>Allot report</h1>\n<p>Sources:{sources}</p>\n{}{conclusion}{figures}{charts}", sizes(workers))
}

fn sizes(workers: &Workers) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    workers.sizes.iter().for_each(|size| *counts.entry(*size).or_default() += 1);
    let mut counts = counts.into_iter().rev();
    let mut parts =
        Vec::from_iter(counts.by_ref().take(MOST_SIZES).map(|(size, count)| format!("{count} with {size}")));
    parts.extend(counts.map(|(_, count)| count).reduce(|a, b| a + b).map(|rest| format!("{rest} smaller")));
    if parts.is_empty() { String::new() } else { format!("<p>Workers: {}</p>\n", parts.join(", ")) }
}

fn table(policies: &[PolicyStats]) -> String {
    let measures = each(PolicyStats::MEASURES, |measure| format!("<th colspan=3>{measure}</th>"));
    let figures = each(Summary::FIGURES, |figure| format!("<th>{figure}</th>")).repeat(PolicyStats::MEASURES.len());
    let rows = each(policies, |stats| {
        let figures = stats.measures().into_iter().flat_map(Summary::figures);
        let cells = each(figures, |figure| format!("<td>{}</td>", figure.map_or("–".into(), duration)));
        format!("<tr><th>{}</th><td>{}</td><td>{}</td>{cells}</tr>\n", stats.policy, stats.jobs, stats.tasks)
    });
    format!(
        "<figure><table>\n<thead><tr><td colspan=3></td>{measures}</tr>\n\
         <tr><th>Policy</th><th>Jobs</th><th>Tasks</th>{figures}</tr></thead>\n{rows}</table></figure>\n"
    )
}

fn each<T>(items: impl IntoIterator<Item = T>, markup: impl FnMut(T) -> String) -> String {
    items.into_iter().map(markup).collect()
}
