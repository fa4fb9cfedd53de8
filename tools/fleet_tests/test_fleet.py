"""A master and two workers on separate addresses, with no folder in common."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from hosts import HEAD, PATIENCE_S, ROOT, Host, run, set_up_head, wait_for

# A task that runs until it is released, and notes in its host's ledger that it is alive.
HELD = """\
note() { read -r now _ </proc/uptime; echo "$1 $ALLOT_ATTEMPT $now" >>"$HOME/ledger"; }
note start
until [ -e "$HOME/release" ]; do sleep 0.1; note alive; done
echo released
"""
EXAMPLES = Path(__file__).resolve().parents[2] / "docs/examples"


class Fleet(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        set_up_head()
        cls.a, cls.b = cls.hosts = Host("a", "192.0.2.2"), Host("b", "192.0.2.3")

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=ROOT))
        self.log = self.folder / "log"
        os.chdir(self.folder)
        os.environ["ALLOT_DIR"] = str(self.folder / "state")
        for host in self.hosts:
            host.reset()
        self.addCleanup(self.clear_hosts)

    def run(self, result):
        before = len(result.failures + result.errors)
        super().run(result)
        if len(result.failures + result.errors) > before:
            print(self.log.read_text(), flush=True)

    def clear_hosts(self):
        for pid in self.a.processes() | self.b.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def start(self, *command, stdin=subprocess.DEVNULL):
        with open(self.log, "a") as log:
            process = subprocess.Popen(command, stdin=stdin, stdout=log, stderr=log, start_new_session=True)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def allot(self, *arguments, code=0):
        done = subprocess.run(["allot", "--json", *arguments], capture_output=True, check=False, timeout=PATIENCE_S)
        self.assertEqual(done.returncode, code, done.stderr)
        return json.loads(done.stdout)

    def start_master(self, slots=1, **config):
        workers = [{"worker_id": host.name, "host": host.address, "slots": slots} for host in self.hosts]
        Path("config.json").write_text(json.dumps({"workers": workers, **config}))
        self.start("allot", "master", "--listen", "0.0.0.0:5001", "--advertise", f"{HEAD}:5001")
        wait_for("the master", Path("state/admin.access").exists)

    def start_fleet(self, **config):
        self.start_master(**config)
        self.start_workers = self.start("allot", "start-workers", "--ssh")
        self.wait_for_nodes(a="up", b="up")

    def start_by_hand(self, host, flags):
        with open("state/worker.access") as access:
            ssh = ["ssh", "-T", "-oServerAliveInterval=0", host.address]
            return self.start(*ssh, f"allot worker --access - --cpus 1 {flags}", stdin=access)

    def wait_for_nodes(self, **states):
        wait_for(states, lambda: {node["name"]: node["state"] for node in self.allot("nodes")} == states)

    def submit(self, script, *options):
        return str(self.allot("submit", "--scratch", *options, "--", "sh", "-c", script)["job"])

    def hold_a_task_on(self, host, prelude=""):
        job = self.submit(prelude + HELD, "--prefer", f"node={host.name}")
        wait_for("the task to start", lambda: host.ledger("start"))
        return job

    def attempts(self, job):
        return [(each["node"], each["outcome"]) for task in self.allot("tasks", job) for each in task["attempts"]]

    def output(self, job):
        return "".join(piece["text"] for piece in self.allot("logs", job))

    def ssh_to(self, host):
        """The id of the one ssh that start-workers has open to a host."""
        pid = self.start_workers.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        [child] = [child for child in children if host.address in Path(f"/proc/{child}/cmdline").read_text()]
        return int(child)

    def run_gang(self, file, *arguments):
        """Runs a gang of both hosts, each with its own copy of a file, and gives its lines in order."""
        for host in self.hosts:
            shutil.copy(file, host.home)
        ran = self.allot("run", "--nodes", "2", "--prefer", "node=a", "--cwd", "/run/home", *arguments)
        return sorted(self.output(str(ran["job"])).splitlines())

    def test_mpirun_starts_four_ranks_with_no_ssh(self):
        self.start_fleet(slots=2)
        for mpi in "openmpi", "mpich":
            with self.subTest(mpi):
                run(f"mpicc.{mpi}", "-o", "ranks", EXAMPLES / "ranks.c")
                lines = self.run_gang("ranks", "--cpus", "2", "--launch", "first", "--", f"mpirun.{mpi}", "./ranks")
                self.assertEqual(lines, [f"rank {n} of 4 on {host}: the sum is 6" for n, host in enumerate("aabb")])

    @unittest.skipUnless("TORCHRUN" in os.environ, "TORCHRUN does not name PyTorch's torchrun")
    def test_torchrun_does_an_all_reduce(self):
        self.start_fleet()
        lines = self.run_gang(EXAMPLES / "train.py", "--", os.environ["TORCHRUN"], "train.py")
        self.assertEqual(lines, ["rank 0 of 2 on a: the sum is 3", "rank 1 of 2 on b: the sum is 3"])

    def test_jobs_run_on_both_hosts_with_no_shared_folder(self):
        self.start_fleet(policy="round-robin")
        job = self.submit("hostname; id -un", "--array", "1-2")
        self.allot("wait", job)
        self.assertEqual(sorted(self.output(job).split()), ["a", "b", "fleet", "fleet"])

        in_our_folder = str(self.allot("submit", "--wait", "--", "true", code=1)["job"])
        self.assertEqual({outcome for _, outcome in self.attempts(in_our_folder)}, {"not-started"})

        token = json.loads(Path("state/worker.access").read_text())["token"].encode()
        files = [path for host in self.hosts for path in host.home.rglob("*") if path.is_file()]
        self.assertTrue(files)
        self.assertEqual([path for path in files if token in path.read_bytes()], [])
        self.assertNotIn(token, self.log.read_bytes())

    def check_stop_by(self, stop, code):
        self.start_fleet()
        job = self.hold_a_task_on(self.a)
        self.allot("pause", job)
        self.start_workers.send_signal(stop)
        self.assertEqual(self.start_workers.wait(PATIENCE_S), code)
        self.wait_for_nodes(a="gone", b="gone")
        wait_for("every remote process to end", lambda: not self.a.processes() and not self.b.processes())
        self.assertEqual(self.attempts(job), [("a", "preempted")])

    def test_stopping_start_workers_stops_the_remote_workers(self):
        self.check_stop_by(signal.SIGTERM, 0)

    def test_killing_start_workers_stops_the_remote_workers(self):
        self.check_stop_by(signal.SIGKILL, -signal.SIGKILL)

    def test_ctrl_c_waits_for_the_remote_workers(self):
        self.start_fleet(grace="5m")
        job = self.hold_a_task_on(self.a, "trap '' TERM\n")
        self.allot("pause", job)
        # A terminal signals the whole foreground group, and so ssh too.
        os.killpg(self.start_workers.pid, signal.SIGINT)
        said = "waiting for worker a to stop"
        wait_for(
            "a word about the delay", lambda: said in self.log.read_text() or self.start_workers.poll() is not None
        )
        self.assertIsNone(self.start_workers.poll())
        self.a.release()
        self.assertEqual(self.start_workers.wait(PATIENCE_S), 0)
        self.assertEqual({node["state"] for node in self.allot("nodes")}, {"gone"})

    def test_a_stop_during_a_partition_arrives_when_it_heals(self):
        self.start_fleet()
        self.a.cut_off()
        self.start_workers.terminate()
        wait_for("a word about the delay", lambda: "waiting for worker a to stop" in self.log.read_text())
        self.start_workers.send_signal(signal.SIGINT)
        self.assertEqual(self.start_workers.wait(PATIENCE_S), 1)
        self.assertTrue(self.a.processes())
        self.a.heal()
        self.wait_for_nodes(a="gone", b="gone")
        wait_for("every remote process to end", lambda: not self.a.processes())

    def test_a_partition_shorter_than_the_lease_restarts_nothing(self):
        self.start_fleet(lease="5m")
        job, ssh = self.hold_a_task_on(self.a), self.ssh_to(self.a)
        bystander = self.start("ssh", self.a.address, "touch logged-in; sleep 600")
        wait_for("an ordinary ssh to log in", (self.a.home / "logged-in").exists)

        self.a.cut_off()
        self.assertEqual(bystander.wait(PATIENCE_S), 255, "the partition is long enough to end an ordinary ssh")
        self.wait_for_nodes(a="unreachable", b="up")
        self.a.heal()
        self.wait_for_nodes(a="up", b="up")

        self.a.release()
        self.b.release()
        self.allot("wait", job)
        self.assertEqual(self.attempts(job), [("a", "succeeded")])
        self.assertEqual(self.output(job), "released\n")
        self.assertEqual(len(self.a.ledger("start") + self.b.ledger("start")), 1)
        self.assertEqual(self.ssh_to(self.a), ssh)

    def test_after_the_lease_the_copy_is_dead_before_the_retry_starts(self):
        self.start_fleet(lease="10s")
        job, ssh = self.hold_a_task_on(self.a, 'echo $$ >"$HOME/pid"\n'), self.ssh_to(self.a)

        self.a.cut_off()
        [(attempt, retried_at)] = wait_for("the retry", lambda: self.b.ledger("start"))
        self.assertEqual(attempt, 2)
        self.assertNotIn(int((self.a.home / "pid").read_text()), self.a.processes())
        self.assertLess(max(at for _, at in self.a.ledger("start") + self.a.ledger("alive")), retried_at)

        self.a.heal()
        self.wait_for_nodes(a="up", b="up")
        self.b.release()
        self.allot("wait", job)
        self.assertEqual(self.attempts(job), [("a", "lost"), ("b", "succeeded")])
        self.assertEqual(len(self.a.ledger("start")), 1)
        self.assertEqual(self.ssh_to(self.a), ssh)

    def test_a_worker_whose_ssh_died_is_replaced_once_it_has_gone(self):
        self.start_fleet(grace="5m")
        job = self.submit("trap '' TERM\n" + HELD, "--where", "node=a")
        wait_for("the task to start", lambda: self.a.ledger("start"))

        os.kill(self.ssh_to(self.a), signal.SIGKILL)
        wait_for("the successor to be refused", lambda: "is already running here" in self.log.read_text())
        wait_for("the task's stop", lambda: self.allot("tasks", job)[0]["attempts"][0]["phase"] == "stopping")
        self.assertEqual(len(self.a.ledger("start")), 1)
        self.a.release()
        self.allot("wait", job)
        self.assertEqual(self.attempts(job), [("a", "preempted"), ("a", "succeeded")])

    def test_an_idle_worker_leaves_and_a_busy_one_stays(self):
        self.start_master()
        job = self.submit("sleep 6")
        worker = self.start_by_hand(self.a, "--idle-timeout 5s")
        self.assertEqual(worker.wait(PATIENCE_S), 0)
        self.assertEqual(self.attempts(job), [("a", "succeeded")])
        self.wait_for_nodes(a="gone")

    def test_a_worker_takes_no_task_whose_limit_outlasts_it(self):
        self.start_master()
        too_long = self.submit("true", "--time-limit", "1h")
        short = self.submit("true", "--time-limit", "5s")
        unlimited = self.submit(HELD)
        worker = self.start_by_hand(self.a, "--max-lifetime 15s")
        self.assertEqual(worker.wait(PATIENCE_S), 0)
        self.assertEqual(self.attempts(too_long), [])
        self.assertEqual(self.attempts(short), [("a", "succeeded")])
        self.assertEqual(self.attempts(unlimited), [("a", "preempted")])

        self.b.release()
        self.start_by_hand(self.b, "--max-lifetime 2h")
        self.allot("wait", too_long, unlimited)
        self.assertEqual(self.attempts(too_long), [("b", "succeeded")])
