//! The report as one HTML page that needs no other file.

use allot_common::text::printable;
use html_escape::encode_text;

use crate::{
    charts::Chart,
    stats::{PolicyStats, Summary},
    wording::duration,
};

const HEAD: &str = include_str!("page/head.html");
const DEFINITIONS: &str = include_str!("page/definitions.html");

pub(crate) fn render(sources: &[String], policies: &[PolicyStats], charts: &[Chart]) -> String {
    let sources = each(sources, |source| format!(" <code>{}</code>", encode_text(&printable(source))));
    let figures = match policies {
        [] => "<p>There are no jobs to analyze. <code>allot generate 20 --wait</code> runs some.</p>\n".into(),
        _ => table(policies) + DEFINITIONS,
    };
    let charts = each(charts, |chart| format!("<figure>\n{}</figure>\n", chart.svg));
    format!("{HEAD}<h1>Allot report</h1>\n<p>Sources:{sources}</p>\n{figures}{charts}")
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
