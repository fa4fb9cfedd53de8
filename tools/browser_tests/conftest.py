"""Fixtures: a real cluster for each test, and a headless Chromium that is signed in to it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Page, Playwright, expect, sync_playwright

from cluster import PATIENCE_S, Cluster

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=PATIENCE_S * 1000)


def chromium() -> str:
    return shutil.which("chromium") or pytest.fail("the browser tests need `chromium` on the PATH")


@pytest.fixture(scope="session")
def playwright() -> Iterator[Playwright]:
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="session")
def browser(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=chromium(), args=QUIET_FLAGS)


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    with Cluster(tmp_path) as cluster:
        cluster.start_master()
        yield cluster


@pytest.fixture
def tab(browser: Browser, request: pytest.FixtureRequest) -> Iterator[Page]:
    """An empty page. An error on its console fails the test."""
    errors: list[str] = []
    expects_failures = request.node.get_closest_marker("failing_requests")

    def note(message: ConsoleMessage) -> None:
        if message.type == "error" and not (expects_failures and message.text.startswith("Failed to load resource")):
            errors.append(f"{message.text} at {message.location['url']}")

    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_S * 1000)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert errors == []


@pytest.fixture
def visitor(cluster: Cluster, tab: Page) -> Page:
    """A page that has not signed in. It closes before the cluster stops."""
    return tab


@pytest.fixture
def page(cluster: Cluster, visitor: Page) -> Page:
    """The overview, signed in as the admin."""
    visitor.goto(cluster.link())
    expect(visitor.get_by_role("heading", name="Overview")).to_be_visible()
    return visitor
