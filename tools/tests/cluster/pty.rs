//! `--pty`, as a person meets it: in a terminal, which is tmux's here.

use std::{process::Command, thread};

use crate::harness::{ALLOT, Cluster, Signal, children_of, gate, logged, or_skip, sh, signal, wait_until};

/// A terminal with a shell that leaves its modes alone.
struct Terminal<'a> {
    cluster: &'a Cluster,
    modes: String,
}

impl<'a> Terminal<'a> {
    fn open(cluster: &'a Cluster) -> Option<Self> {
        or_skip(Command::new("tmux").arg("-V").output().ok(), "tmux is not installed")?;
        let mut terminal = Self { cluster, modes: String::new() };
        terminal.tmux("-f /dev/null new-session -d -x 200 -y 30 dash");
        // tmux sets the modes after it has forked.
        wait_until("the shell prompts", || !terminal.tmux("capture-pane -p").trim().is_empty());
        terminal.modes = terminal.modes();
        Some(terminal)
    }

    fn tmux(&self, arguments: &str) -> String {
        let mut tmux = self.cluster.program("tmux", &format!("-S tmux.socket {arguments}"));
        self.cluster.launch(tmux.env_remove("TMUX")).finish().exits(0).text()
    }

    fn fact(&self, name: &str) -> String {
        self.tmux(&format!("display-message -p '#{{{name}}}'")).trim().into()
    }

    fn modes(&self) -> String {
        let mut stty = self.cluster.program("stty", &format!("-g -F {}", self.fact("pane_tty")));
        self.cluster.launch(&mut stty).finish().exits(0).text()
    }

    fn enter(&self, line: &str) {
        self.tmux(&format!("send-keys -l {}", shell_words::quote(line)));
        self.tmux("send-keys Enter");
    }

    /// Runs `allot`, and waits until it has the terminal.
    fn attach(&self, arguments: &str) -> i32 {
        self.enter(&format!("clear; {ALLOT} {arguments}; printf '\\ncode=%s\\n' $?"));
        wait_until("the terminal is raw", || self.modes() != self.modes);
        children_of(self.fact("pane_pid").parse().unwrap())[0]
    }

    #[track_caller]
    fn shows(&self, line: &str) {
        wait_until(&format!("the terminal shows `{line}`"), || {
            self.tmux("capture-pane -p").lines().any(|shown| shown.trim() == line)
        });
    }

    #[track_caller]
    fn is_given_back_with(&self, code: i32) {
        self.shows(&format!("code={code}"));
        assert_eq!(
            (self.modes(), &*self.fact("alternate_on"), &*self.fact("cursor_flag")),
            (self.modes.clone(), "0", "1")
        );
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            let screen = self.cluster.program("tmux", "-S tmux.socket capture-pane -p").output();
            eprintln!("{}", String::from_utf8_lossy(&screen.map(|it| it.stdout).unwrap_or_default()));
        }
    }
}

#[test]
fn a_shell_has_its_size_its_keys_and_its_exit_code() {
    let cluster = Cluster::with_cores(1);
    let Some(terminal) = Terminal::open(&cluster) else { return };
    terminal.attach("run --pty -- bash --norc");
    terminal.enter("echo; stty size </dev/tty");
    terminal.shows("30 200");
    terminal.enter("sh -c 'trap \"stty size\" WINCH; echo; echo ready; while :; do sleep 0.1; done'");
    terminal.shows("ready");
    terminal.tmux("resize-window -x 150 -y 40");
    terminal.shows("40 150");
    terminal.tmux("send-keys C-c");
    wait_until("the prompt is back", || {
        terminal.tmux("capture-pane -p").split("40 150").last().unwrap().contains("bash-")
    });
    terminal.enter("exit $(($? - 125))");
    terminal.is_given_back_with(5);
}

#[test]
fn the_terminal_is_restored_however_a_full_screen_program_is_cut_off() {
    let cluster = Cluster::with_cores(2);
    let Some(terminal) = Terminal::open(&cluster) else { return };
    cluster.write("full", "printf '\\033[?1049h\\033[?25l\\nfull screen\\n'; exec sleep 1000");
    cluster.submit(&logged(&gate("end")));
    cluster.wait_for_starts(1);
    let cut_off = |arguments: &str, code: i32, cut: &dyn Fn(i32)| {
        let pid = terminal.attach(&format!("{arguments} --pty -- sh full"));
        terminal.shows("full screen");
        assert_eq!(terminal.fact("alternate_on"), "1");
        cut(pid);
        terminal.is_given_back_with(code);
    };
    cut_off("run", 130, &|_| drop(terminal.tmux("send-keys C-c")));
    cut_off("run", 1, &|_| drop(cluster.ok("cancel last")));
    cut_off("run", 1, &|pid| signal(pid, Signal::SIGTERM));
    cut_off("run", 1, &|pid| signal(pid, Signal::SIGQUIT));
    cut_off("exec 1", 143, &|pid| signal(pid, Signal::SIGTERM));
    cut_off("exec 1", 137, &|_| cluster.open("end"));
    for (job, state) in (1..).zip(["succeeded", "failed", "cancelled", "cancelled", "cancelled"]) {
        cluster.ends_as(job, state);
    }
}

#[test]
fn a_terminal_that_closes_cancels_the_job_and_is_no_end_of_input() {
    for flag in ["--pty", "--stdin"] {
        let cluster = Cluster::with_cores(1);
        let Some(terminal) = Terminal::open(&cluster) else { return };
        terminal.enter(&format!("{ALLOT} run {flag} {}", sh("echo; echo ready; cat && touch whole")));
        terminal.shows("ready");
        terminal.tmux("kill-session");
        cluster.ends_as(1, "cancelled");
        assert!(!cluster.path("whole").exists());
    }
}

#[test]
fn while_the_master_is_away_the_terminal_is_the_users_own() {
    let mut cluster = Cluster::with_cores(1);
    let Some(terminal) = Terminal::open(&cluster) else { return };
    terminal.attach("run --pty -- bash --norc");
    terminal.enter("kept=state; echo; echo set");
    terminal.shows("set");
    let modes = terminal.modes.clone();
    drop(terminal);
    cluster.kill_master();
    wait_until("the terminal is given back", || Terminal { cluster: &cluster, modes: String::new() }.modes() == modes);
    cluster.restart_master();
    let terminal = Terminal { cluster: &cluster, modes };
    wait_until("the terminal is raw again", || terminal.modes() != terminal.modes);
    terminal.enter("echo; echo $kept; exit");
    terminal.shows("state");
    terminal.is_given_back_with(0);
}

#[test]
fn input_that_is_no_terminal_still_ends() {
    let cluster = Cluster::with_cores(1);
    let printed = cluster.pipe("typed\n", &format!("run --pty {}", sh("test -t 1 && wc -l"))).exits(0).text();
    assert_eq!(printed, "typed\r\n1\r\n");
}
