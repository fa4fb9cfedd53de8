"""Which job was that, what is on this node, and who holds the licence?"""

import re

import pytest
from playwright.sync_api import Browser, Page, expect

from cluster import Cluster


@pytest.mark.failing_requests
def test_jobs_are_searched_and_the_address_holds_the_search(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    cluster.await_state(cluster.submit(name="Shadow 50%", sleep=0), "succeeded")
    cluster.run("token", "create", "--account", "lighting", "--name", "ana", "--out", "ana.access")
    cluster.run("--access", "ana.access", "submit", "--name", "beauty", "--where", "zone=none", "--", "true")
    page.goto(cluster.url("/jobs"))
    names = page.locator("tbody a")
    searches = [
        ("Name", "w 50%", ["Shadow 50%"]),
        ("Submitted by", "ana", ["beauty"]),
        ("Ran on node", "node-1", ["Shadow 50%"]),
        ("Since", "2099-01-01", []),
        ("Until", "1d", []),
    ]
    for field, text, found in searches:
        expect(names).to_have_count(2)
        box = page.get_by_role("searchbox", name=field)
        box.fill(text)
        page.reload()
        expect(box).to_have_value(text)
        expect(names).to_have_text(found)
        box.clear()
    page.get_by_role("link", name="Mine").click()
    expect(names).to_have_text(["Shadow 50%"])
    page.get_by_role("searchbox", name="Since").fill("soonish")
    expect(page.get_by_role("main")).to_contain_text("soonish")
    expect(page.get_by_role("searchbox", name="Since")).to_be_focused()


def test_a_node_shows_its_tasks_and_when_its_drain_ends(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    cluster.submit(name="bounded", account="lighting", cpus=2, sleep="10m", time_limit="3h")
    open_ended = cluster.submit(name="open", sleep="10m")
    page.get_by_role("link", name="node-1: Cores booked 75%").click()
    expect(page.get_by_role("row", name="bounded")).to_contain_text("lightingadmin2 cores")
    summary = page.get_by_role("region", name="Summary")
    expect(summary).to_contain_text("A drain would endUnknown: 1 task without a time limit")
    cluster.run("cancel", str(open_ended))
    cluster.run("node", "drain", "node-1", "--reason", "new fan")
    expect(summary).to_contain_text(re.compile(r"The drain endsBy .*, in (2h 5\dm|3h 0m)Drained fornew fan"))
    page.get_by_role("link", name="1 bounded").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("bounded")


def test_a_licence_shows_who_holds_it(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    cluster.submit(name="comp", array="1-3", sleep="10m", limit="nuke")
    page.goto(cluster.url("/accounts"))
    licence = page.get_by_role("region", name="Licence nuke")
    expect(licence).to_contain_text("2 of 2 taken")
    expect(licence.get_by_role("link", name="1 comp")).to_have_count(2)


def test_a_task_list_shows_what_sets_each_task_apart(cluster: Cluster, page: Page) -> None:
    for tasks, text in [
        ({"lines": ["a.exr", "b.exr"]}, "b.exr"),
        ({"frames": "1-20", "chunk": 10}, "frames 11-20"),
        ({"grid": {"lr": ["0.1", "0.01"], "seed": ["7"]}}, "lr=0.01 seed=7"),
    ]:
        page.goto(cluster.url(f"/jobs/{cluster.submit(command=['true'], **tasks)}"))
        expect(page.locator("tbody tr").last).to_contain_text(text)


def test_the_graph_shows_each_kind_of_dependency(cluster: Cluster, page: Page) -> None:
    kinds = [{"name": kind, "sleep": 0, kind: "first"} for kind in ("after", "after_any", "after_failure")]
    page.goto(cluster.url(f"/jobs/{cluster.submit(groups=[{'name': 'first', 'sleep': 0}, *kinds])}"))
    groups = page.get_by_role("region", name="Groups")
    expect(groups.locator(".legend .row")).to_have_text(["after all", "however it ends", "only if it fails"])
    expect(groups.locator("path.head")).to_have_count(3)


def test_a_job_that_is_held_or_begins_later_says_so(cluster: Cluster, page: Page) -> None:
    page.goto(cluster.url(f"/jobs/{cluster.run('submit', '--hold', '--', 'true')['job']}"))
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    page.goto(cluster.url(f"/jobs/{cluster.run('submit', '--begin', '2099-06-15', '--', 'true')['job']}"))
    expect(page.get_by_role("region", name="Why it waits")).to_contain_text("2099")


def test_a_begin_time_is_local(cluster: Cluster, browser: Browser) -> None:
    job = cluster.submit(begin="2099-06-15T08:00Z", sleep=1)
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB") as context:
        page = context.new_page()
        page.goto(cluster.link())
        page.goto(cluster.url(f"/jobs/{job}"))
        expect(page.get_by_role("region", name="Why it waits")).to_contain_text("17:00")


def test_other_accounts_attempts_are_shown_without_their_tasks(cluster: Cluster, visitor: Page) -> None:
    cluster.add_worker()
    cluster.await_state(cluster.submit(name="theirs", limit="nuke", sleep=600), "running")
    cluster.run("token", "create", "--account", "lighting", "--out", "lighting.access")
    visitor.goto(cluster.link("--access", "lighting.access"))
    for path in ("/nodes/node-1", "/accounts"):
        visitor.goto(cluster.url(path))
        row = visitor.get_by_role("row").filter(has_text="1 theirs")
        expect(row.get_by_role("cell").nth(1)).to_have_text("\N{EN DASH}")
        expect(visitor.get_by_role("main")).not_to_contain_text("null")
