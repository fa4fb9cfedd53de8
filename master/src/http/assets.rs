//! The dashboard's files, served from inside the binary. They hold no data, so they need no token.

use axum::{Router, http::header, response::Html, routing::get};

/// Pairs each path with the text of that file.
macro_rules! embed {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("assets/", $path)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "address.js",
    "api.js",
    "counts.js",
    "css/charts.css",
    "css/controls.css",
    "css/job.css",
    "css/layout.css",
    "css/tables.css",
    "css/theme.css",
    "dom.js",
    "format.js",
    "icon.svg",
    "main.js",
    "pace.js",
    "pages/accounts.js",
    "pages/job/actions.js",
    "pages/job/files.js",
    "pages/job/graph.js",
    "pages/job/grid.js",
    "pages/job/group.js",
    "pages/job/output.js",
    "pages/job/page.js",
    "pages/job/task.js",
    "pages/jobs.js",
    "pages/node.js",
    "pages/nodes.js",
    "pages/notices.js",
    "pages/overview.js",
    "scroll.js",
    "signals.js",
    "terminal.js",
    "widgets/basics.js",
    "widgets/cells.js",
    "widgets/chart.js",
    "widgets/filters.js",
    "widgets/heat_map.js",
    "widgets/job_table.js",
    "widgets/node.js",
    "widgets/pools.js",
    "widgets/progress.js",
    "widgets/steering.js",
    "widgets/table.js",
    "widgets/tenants.js",
    "widgets/time_span.js",
    "widgets/tip.js",
    "widgets/top_bar.js",
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = Router::new().route("/", get(Html(include_str!("assets/index.html"))));
    FILES.iter().fold(page, |router, &(path, text)| {
        router.route(&format!("/assets/{path}"), get(([(header::CONTENT_TYPE, content_type(path))], text)))
    })
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
