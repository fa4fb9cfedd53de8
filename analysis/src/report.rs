//! The analysis of some histories, and the files that show it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use allot_core::history::History;
use anyhow::Context;

use crate::{
    charts,
    conclusion::conclude,
    page, runs,
    stats::{self, PolicyStats},
    timeline::Timelines,
};

/// Statistics and charts that compare policies.
pub struct Report {
    sources: Vec<String>,
    policies: Vec<PolicyStats>,
    conclusion: Option<String>,
    timelines: Timelines,
}

impl Report {
    /// Analyzes histories, each with a label that says where it came from.
    pub fn new(sources: &[(String, History)]) -> Self {
        let runs = runs::split(sources);
        let policies = stats::per_policy(&runs);
        Self {
            sources: sources.iter().map(|(label, _)| label.clone()).collect(),
            conclusion: conclude(&policies, &runs),
            policies,
            timelines: Timelines::new(&runs),
        }
    }

    /// The figures of each policy that has a job.
    pub fn policies(&self) -> &[PolicyStats] {
        &self.policies
    }

    /// Which policy did best and why, or that the figures do not tell. None unless several have a job that ended.
    pub fn conclusion(&self) -> Option<&str> {
        self.conclusion.as_deref()
    }

    /// Writes `report.html` and its charts into a folder, which it makes if need be. Returns the page's path.
    pub fn write(&self, dir: &Path) -> anyhow::Result<PathBuf> {
        fs::create_dir_all(dir).with_context(|| format!("cannot make the report's folder {}", dir.display()))?;
        let save = |name: &str, text: &str| {
            let path = dir.join(name);
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display())).map(|()| path)
        };
        let charts = charts::draw(&self.policies, &self.timelines)?;
        for chart in &charts {
            save(chart.file, &chart.svg)?;
        }
        save(
            "report.html",
            &page::render(&self.sources, &self.timelines.workers, self.conclusion(), &self.policies, &charts),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use allot_common::{
        config::PolicyName::{Pack, Random},
        units::Milli,
    };

    use super::*;
    use crate::scenario::Scenario;

    fn files(sources: &[(String, History)]) -> BTreeMap<String, String> {
        let dir = tempfile::tempdir().unwrap();
        let out = dir.path().join("out");
        assert_eq!(Report::new(sources).write(&out).unwrap(), out.join("report.html"));
        let entries = fs::read_dir(out).unwrap().map(Result::unwrap);
        entries
            .map(|file| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap()))
            .collect()
    }

    #[test]
    fn a_pause_is_no_wait_for_a_node() {
        let mut past = Scenario::on(["a"]);
        past.job(Pack, 0, Some(16_000));
        past.attempt(0, 15_000..16_000);
        past.pause(1000..9000);
        past.pause(10_000..15_020);
        let sources = [past.named("x")];
        let report = Report::new(&sources);
        assert_eq!(report.policies[0].wait_time.mean_s, Some(2.0));
        let queue = &report.timelines.runs[0].queue;
        assert_eq!(
            [5, 50, 95].map(|bin| (queue.waiting[bin], queue.paused[bin])),
            [(1.0, 0.0), (0.0, 1.0), (1.0, 0.0)]
        );
        assert!(files(&sources)["queue.svg"].contains("paused"));
    }

    #[test]
    fn no_jobs_give_a_page_that_says_so() {
        let files = files(&[Scenario::on(["a"]).named("x")]);
        assert_eq!(files.len(), 1);
        assert!(files["report.html"].contains("no jobs"));
    }

    #[test]
    fn a_job_that_never_started_has_no_figures_and_no_charts() {
        let mut past = Scenario::on([""; 0]);
        past.job(Pack, 5, None);
        let files = files(&[past.named("x")]);
        assert_eq!((files.len(), files["report.html"].matches("<td>–</td>").count()), (1, 9));
    }

    #[test]
    fn the_page_holds_its_four_charts_even_if_no_time_passed() {
        let mut past = Scenario::on(["a"]);
        past.job(Pack, 5, Some(5));
        past.attempt(0, 5..5);
        let files = files(&[past.named("x")]);
        let charts = ["heat-map.svg", "running-tasks.svg", "statistics.svg", "tasks-per-worker.svg"];
        assert_eq!(files.len(), 5);
        assert!(charts.iter().all(|chart| files["report.html"].contains(&files[*chart])));
        assert!(!files["report.html"].contains("NaN"));
    }

    #[test]
    fn the_page_gives_each_workers_size_and_a_conclusion() {
        let source = |policy, cores_of_b| {
            let mut past = Scenario::on(["a", "b", "c"]);
            past.job(policy, 0, Some(9));
            past.attempt(0, 0..9);
            let (name, mut history) = past.named("x");
            history.nodes[1].cpus = Milli::whole(cores_of_b);
            (name, history)
        };
        let same = files(&[source(Pack, 1), source(Random, 1)]);
        for chart in ["heat-map.svg", "running-tasks.svg", "tasks-per-worker.svg"] {
            assert!(same[chart].contains("a (4 cores)") && same[chart].contains("b (1 core)"), "{chart}");
        }
        assert!(same["report.html"].contains("Workers: 2 with 4 cores, 1 with 1 core"));
        assert!(same["report.html"].contains("within the noise"));
        assert!(files(&[source(Pack, 1), source(Random, 2)])["heat-map.svg"].contains("b (1 to 2 cores)"));
    }

    #[test]
    fn names_stay_text() {
        let name = "<b>&\u{1}\u{ffff}";
        let source = || {
            let mut past = Scenario::on([name]);
            past.job(Random, 0, Some(9)).account = name.into();
            past.attempt(0, 0..9);
            past.sample(name, 0, vec![1.0]);
            past.named(name)
        };
        for (file, text) in files(&[source(), source()]) {
            assert!(!text.contains("<b>") && !text.contains('\u{1}'), "{file}");
            assert!(file == "report.html" || !text.contains('\u{ffff}'), "{file}");
            assert!(file == "statistics.svg" || text.contains("&lt;b&gt;&amp;\\u{1}"), "{file}");
        }
    }

    #[test]
    fn a_year_on_ten_thousand_workers_stays_small() {
        let mut past = Scenario::on((0..10_000).map(|node| format!("n{node}")));
        let mut rng = fastrand::Rng::with_seed(1);
        for job in 0..50_000 {
            let (start_ms, end_ms) = (job * 600_000, job * 600_000 + rng.u64(..86_400_000));
            past.job(Random, start_ms, Some(end_ms)).account = format!("team{}", job % 100);
            past.attempt(rng.u32(..10_000), start_ms..end_ms);
        }
        let page = &files(&[past.named("x")])["report.html"];
        assert!(page.len() < 1 << 20, "{} bytes", page.len());
        assert!(["(days)", "n0 – n249", "24 of 100 accounts"].iter().all(|text| page.contains(text)));
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = Report::new(&[]).write(file.path()).unwrap_err();
        assert!(error.to_string().contains(file.path().to_str().unwrap()));
    }
}
