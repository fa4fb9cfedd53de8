"""The pages about the whole cluster, and losing the master."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import Page, expect

from cluster import PATIENCE_S, Cluster


def test_an_empty_cluster_says_what_comes_next(page: Page) -> None:
    for name, advice in [("Jobs", "allot submit"), ("Nodes", "allot worker"), ("Accounts", "Level 1 · 4 cores")]:
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        expect(page.get_by_role("main")).to_contain_text(advice)


def test_load_shows_on_the_overview_and_the_accounts(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    cluster.submit(account="lighting", array="1-5%3", sleep="10m")
    expect(page.get_by_role("link", name="node-1: Cores booked 75%, 3 tasks running")).to_be_visible()
    expect(page.get_by_role("region", name="Cores")).to_contain_text("booked3offered4")
    expect(page.get_by_role("region", name="Queue")).to_contain_text("waiting for a node2")
    page.goto(cluster.url("/accounts"))
    expect(page.get_by_role("region", name="Cores by account")).to_contain_text("lighting3")
    expect(page.get_by_role("row", name="lighting")).to_contain_text("3 cores100%")


def test_a_pool_shows_its_workers_and_its_last_error(cluster: Cluster, page: Page) -> None:
    fails = ["sh", "-c", "echo '<b>no credit</b>' >&2; exit 1"]
    pool = {"cpus": 2, "min": 1, "max": 3, "start": ["true"], "stop": ["true"], "list": fails}
    (cluster.folder / "config.json").write_text(json.dumps({"pools": {"burst": pool}}))
    cluster.run("reload")
    page.goto(cluster.url("/nodes"))
    card = page.get_by_role("region", name="Pool burst")
    expect(card).to_contain_text("1 starting")
    expect(card).to_contain_text("`list` exited with 1: <b>no credit</b>")


def test_a_node_is_found_drained_resumed_and_forgotten(cluster: Cluster, page: Page) -> None:
    cluster.add_worker("node-1", "--label", "zone=east")
    worker = cluster.add_worker("node-2", "--label", "zone=west", "--gpus", "2")
    page.goto(cluster.url("/nodes"))
    page.get_by_role("searchbox").fill("zone=west")
    row = page.locator("tbody tr")
    expect(row).to_have_text([re.compile("node-2.*0 / 2.*zone=west")])
    row.get_by_role("button", name="Drain").click()
    page.get_by_role("button", name="Drain node").click()
    expect(row).to_contain_text("draining")
    assert [node["state"] for node in cluster.run("nodes")] == ["up", "draining"]
    row.get_by_role("button", name="Resume").click()
    expect(row.locator(".badge")).to_have_text("up")
    worker.terminate()
    row.get_by_role("button", name="Forget").click()
    page.get_by_role("button", name="Forget node").click()
    expect(page.get_by_text("No node matches")).to_be_visible()


def test_an_account_is_offered_only_what_it_may_do(cluster: Cluster, visitor: Page) -> None:
    cluster.add_worker()
    job = cluster.submit(command=["echo", "a secret"])
    cluster.run("token", "create", "--account", "lighting", "--out", "lighting.access")
    visitor.goto(cluster.link("--access", "lighting.access"))
    for path, text in [(f"/jobs/{job}", "belongs to another account"), ("/nodes", "node-1")]:
        visitor.goto(cluster.url(path))
        expect(visitor.get_by_role("main")).to_contain_text(text)
        expect(visitor.get_by_role("main").get_by_role("button")).to_have_count(0)


@pytest.mark.failing_requests
def test_a_banner_shows_while_the_master_is_lost(cluster: Cluster, page: Page) -> None:
    cluster.crash_master()
    expect(page.get_by_role("alert")).to_contain_text("Lost the master")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    cluster.start_master()
    cluster.submit(name="afterwards", sleep=1)
    expect(page.get_by_role("link", name="afterwards")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_narrow_window_still_shows_the_names_of_jobs(cluster: Cluster, page: Page) -> None:
    cluster.submit(name="a-long-name", sleep=1)
    page.goto(cluster.url("/jobs"))
    for width in (700, 960, 1340):
        page.set_viewport_size({"width": width, "height": 700})
        box = page.get_by_role("cell", name="a-long-name").bounding_box()
        assert box
        assert box["width"] > 100


def test_the_demo_keeps_a_busy_cluster_until_it_is_interrupted(cluster: Cluster, visitor: Page) -> None:
    demo = cluster.spawn("demo", "--keep", stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert demo.stdout
    lines = (line.decode() for line in demo.stdout)
    link = next(line.split()[1] for line in lines if line.startswith("Dashboard: "))
    folder = Path(next(lines).split("--dir ")[1].split(" dashboard")[0])
    visitor.goto(link)
    expect(visitor.get_by_role("group", name="Nodes by load").get_by_role("link")).to_have_count(10)
    visitor.goto(link.split("login")[0] + "#/jobs/1?group=render&task=7")
    expect(visitor.get_by_role("region", name="Standard error")).to_contain_text("cannot read")
    visitor.close()
    demo.send_signal(signal.SIGINT)
    assert demo.wait(PATIENCE_S) == 0
    assert not folder.exists()
