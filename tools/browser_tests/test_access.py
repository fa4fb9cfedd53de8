"""Signing in and out: by link, over HTTPS from another machine, and across a takeover."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import Page, Playwright, expect

from cluster import Cluster, until
from conftest import QUIET_FLAGS, chromium
from surroundings import Namespace, balancer, new_database

SIGNED_OUT = "Sign in from a terminal"
pytestmark = pytest.mark.failing_requests


def test_a_signed_out_page_says_what_to_do_and_then_carries_on(cluster: Cluster, visitor: Page) -> None:
    visitor.goto(cluster.url("/nodes"))
    expect(visitor.get_by_text("allot dashboard", exact=True)).to_be_visible()
    visitor.context.new_page().goto(cluster.link())
    visitor.bring_to_front()
    expect(visitor.get_by_role("heading", name="Nodes")).to_be_visible()


def test_a_used_or_partial_link_leads_to_a_page_that_explains(cluster: Cluster, visitor: Page) -> None:
    link = cluster.link()
    visitor.request.get(link)
    visitor.goto(link)
    expect(visitor.get_by_role("main")).to_contain_text("signed in as adminThat link was used already")
    visitor.context.clear_cookies()
    visitor.goto(link)
    expect(visitor.get_by_role("main")).to_contain_text(f"{SIGNED_OUT}That link was used already")
    visitor.goto(link.split("?")[0])
    expect(visitor.get_by_role("heading", name=SIGNED_OUT)).to_be_visible()


def expect_no_way_back_in(page: Page, cookie: dict[str, str]) -> None:
    page.context.add_cookies([{"name": cookie["name"], "value": cookie["value"], "url": page.url.split("#")[0]}])
    page.reload()
    expect(page.get_by_role("heading", name=SIGNED_OUT)).to_be_visible()


def sign_out(page: Page) -> dict[str, str]:
    """Gives a copy of the cookie."""
    [cookie] = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name=SIGNED_OUT)).to_be_visible()
    return {"name": cookie["name"], "value": cookie["value"]}


def test_signing_out_ends_the_sign_in_on_the_master(cluster: Cluster, page: Page) -> None:
    cookie = sign_out(page)
    until(lambda: page.context.cookies() == [])
    cluster.crash_master()
    cluster.start_master()
    expect_no_way_back_in(page, cookie)


def test_a_link_is_opened_over_https_from_another_machine(tmp_path: Path, playwright: Playwright) -> None:
    with Namespace() as head, Namespace() as desk, Cluster(tmp_path, head.prefix) as cluster:
        address = head.connect(desk)
        cluster.addresses["http"] = f"{address}:5002"
        cluster.start_master()
        job = cluster.submit(name="far", sleep=1)
        launcher = desk.launcher(chromium(), tmp_path)
        with playwright.chromium.launch(executable_path=launcher, args=QUIET_FLAGS) as browser:
            page = browser.new_page(ignore_https_errors=True)
            page.goto(cluster.link())
            assert page.url == f"https://{address}:5002/"
            assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
            page.get_by_role("link", name="far").click()
            page.get_by_role("button", name="Pause").click()
            cluster.await_state(job, "paused")
            expect_no_way_back_in(page, sign_out(page))


def test_an_open_page_carries_on_when_a_standby_takes_over(tmp_path: Path, tab: Page) -> None:
    store = os.environ.get("ALLOT_TEST_POSTGRES") or pytest.skip("ALLOT_TEST_POSTGRES names no server")
    with Cluster(tmp_path / "leader") as leader, Cluster(tmp_path / "standby") as standby:
        leader.environment["ALLOT_STORE"] = standby.environment["ALLOT_STORE"] = new_database(store)
        leader.start_master()
        standby.spawn_master()
        until((standby.folder / "state/admin.access").exists)
        with balancer([leader.http(), standby.http()]) as front:
            tab.goto(leader.link().replace(leader.http(), front))
            ended = sign_out(tab)
            tab.goto(leader.link().replace(leader.http(), front))
            job = leader.submit(name="carried", sleep=1)
            tab.get_by_role("link", name="carried").click()
            leader.crash_master()
            until(lambda: standby.attempt("priority", str(job), "3").returncode == 0)
            expect(tab.get_by_role("region", name="Progress")).to_contain_text("Priority3")
            expect(tab.get_by_role("alert")).to_have_count(0)
            tab.get_by_role("button", name="Pause").click()
            standby.await_state(job, "paused")
            for cookie in (sign_out(tab), ended):
                expect_no_way_back_in(tab, cookie)
