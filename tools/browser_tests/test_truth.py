"""What a page says is so."""

import re

from playwright.sync_api import Page, Route, expect

from cluster import Cluster, after_file, until


def test_selected_text_does_not_outlive_what_it_was_about(cluster: Cluster, page: Page) -> None:
    job = cluster.submit(groups=[{"name": name, "command": ["echo", name]} for name in ("left", "right")])
    page.goto(cluster.url(f"/jobs/{job}?group=left"))
    page.locator("pre.program").select_text()
    page.goto(cluster.url(f"/jobs/{job}?group=right"))
    expect(page.locator("pre.program")).to_have_text("echo right")
    page.locator(".heading .badge").select_text()
    cluster.run("pause", str(job))
    expect(page.locator(".heading .badge")).to_have_text("paused")


def test_an_unknown_group_opens_no_other(cluster: Cluster, page: Page) -> None:
    page.goto(cluster.url(f"/jobs/{cluster.submit(array='1-3', sleep=1)}?group=typo&task=2"))
    expect(page.get_by_role("main")).to_contain_text("has no group typo")
    expect(page.get_by_role("region", name="Task 2")).to_have_count(0)


def test_tasks_that_never_ran_are_no_progress(cluster: Cluster, page: Page) -> None:
    job = cluster.submit(array="1-5", sleep=1)
    cluster.run("cancel", str(job))
    page.goto(cluster.url(f"/jobs/{job}"))
    expect(page.get_by_role("region", name="Progress")).to_contain_text("0% of 5 tasks ran")
    page.goto(cluster.url("/jobs"))
    expect(page.locator("tbody .meter")).to_have_text("0 / 5")


def test_a_task_that_is_being_stopped_says_so(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    job = cluster.submit(command=["sh", "-c", f"trap '' TERM; touch ready; {after_file('go')}"], grace=300)
    page.goto(cluster.url(f"/jobs/{job}"))
    until((cluster.folder / "ready").exists)
    cluster.run("cancel", str(job))
    expect(page.locator("tbody .badge")).to_have_text("stopping")
    expect(page.get_by_role("region", name="Task 0").locator(".card-head .badge")).to_have_text("stopping")
    expect(page.get_by_role("link", name="Task 0: stopping")).to_be_visible()
    (cluster.folder / "go").touch()


def test_time_left_leaves_out_the_time_in_the_queue(cluster: Cluster, page: Page) -> None:
    def backdate(route: Route) -> None:
        route.fulfill(json={**route.fetch().json(), "submitted_at": "2020-01-01T00:00:00Z"})

    cluster.add_worker()
    job = cluster.submit(array="1-2", command=["sh", "-c", f"[ {{task}} = 1 ] || {after_file('go')}"])
    page.route(f"**/api/v1/jobs/{job}", backdate)
    page.goto(cluster.url(f"/jobs/{job}"))
    expect(page.get_by_role("region", name="Progress")).to_contain_text(re.compile(r"Time left~\d+s"))
    page.unroute_all(behavior="ignoreErrors")


def test_accounts_are_current_and_name_their_units(cluster: Cluster, page: Page) -> None:
    page.clock.install()
    page.goto(cluster.url("/accounts"))
    expect(page.get_by_role("row", name="lighting")).to_contain_text("2 core-minutes")
    expect(page.get_by_role("columnheader", name="Share of booked cores")).to_be_visible()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    with page.expect_request("**/usage?*"):
        page.get_by_role("link", name="10 min").click()


def test_a_flagged_node_is_on_the_overview_and_can_be_resumed(cluster: Cluster, page: Page) -> None:
    def flag(route: Route) -> None:
        route.fulfill(json=[{**node, "flagged": True} for node in route.fetch().json()])

    cluster.add_worker()
    page.route("**/api/v1/nodes", flag)
    expect(page.get_by_role("link", name="Nodes connected")).to_contain_text("1 flagged")
    page.goto(cluster.url("/nodes?state=flagged"))
    page.get_by_role("button", name="Resume").click()
    until(lambda: [entry["action"] for entry in cluster.run("audit")] == ["node resume node-1"])
    page.unroute_all(behavior="ignoreErrors")


def test_nodes_are_found_counted_and_sorted_by_what_shows(cluster: Cluster, page: Page) -> None:
    cluster.add_worker("a", "--label", "use=archive").terminate()
    cluster.add_worker("b", "--label", "zone=west")
    cluster.submit(sleep="10m", where="zone=west")
    page.goto(cluster.url("/nodes?order=free"))
    expect(page.get_by_role("link", name="Gone 1")).to_be_visible()
    expect(page.locator("tbody a")).to_have_text(["b", "a"])
    page.get_by_role("searchbox").fill("arch")
    expect(page.get_by_role("link", name="Up 0")).to_be_visible()
    expect(page.locator("tbody a")).to_have_text(["a"])
