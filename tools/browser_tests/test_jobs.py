"""Watching jobs and steering them."""

import re

import pytest
from playwright.sync_api import Page, expect

from cluster import Cluster, after_file


def expect_state(page: Page, state: str) -> None:
    expect(page.locator(".heading .badge")).to_have_text(state)


def test_a_job_is_watched_to_its_end(cluster: Cluster, page: Page) -> None:
    cluster.submit(name="frames", array="1-6", command=["sh", "-c", f"[ {{task}} = 1 ] || {after_file('go')}"])
    page.get_by_role("link", name="frames").click()
    expect(page.get_by_role("region", name="Why it waits")).to_contain_text("6 tasks")
    cluster.add_worker()
    progress = page.get_by_role("region", name="Progress")
    expect(progress.get_by_role("img")).to_have_accessible_name("1 succeeded, 4 running, 1 waiting")
    expect(progress).to_contain_text(re.compile(r"Time left~\d"))
    (cluster.folder / "go").touch()
    expect_state(page, "succeeded")
    expect(progress).to_contain_text("100% of 6 tasks")


def test_a_failed_task_is_read_and_retried(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    script = "echo try {attempt}; if [ {task}.{attempt} = 2.1 ]; then echo no texture >&2; exit 3; fi"
    render = {"name": "render", "array": "1-3", "command": ["sh", "-c", script]}
    job = cluster.submit(groups=[render, {"name": "encode", "sleep": 0, "after": "render"}])
    page.goto(cluster.url(f"/jobs/{job}"))
    expect_state(page, "failed")
    expect(page.get_by_role("region", name="Groups").get_by_role("link")).to_have_count(2)
    expect(page.get_by_role("region", name="Why tasks were skipped")).to_contain_text("task 2 of group render failed")

    page.get_by_role("link", name="Task 2: failed").click()
    task = page.get_by_role("region", name="Task 2")
    expect(task).to_contain_text("exit code 3")
    expect(task.get_by_role("region", name="Standard error")).to_have_text("no texture")
    task.get_by_role("button", name="Retry").click()
    expect_state(page, "succeeded")
    expect(task.get_by_role("region", name="Standard output")).to_have_text("try 2")
    task.get_by_role("link", name="Attempt 1").click()
    expect(task.get_by_role("region", name="Standard output")).to_have_text("try 1")


def test_a_failure_is_waived(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    job = cluster.submit(command=["false"])
    page.goto(cluster.url(f"/jobs/{job}"))
    expect_state(page, "failed")
    page.get_by_role("button", name="Waive").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Waive").click()
    expect_state(page, "succeeded")


def test_a_job_is_paused_reprioritised_and_cancelled(cluster: Cluster, page: Page) -> None:
    job = cluster.submit(array="1-5", sleep=1)
    page.goto(cluster.url(f"/jobs/{job}"))
    page.get_by_role("button", name="Pause").click()
    expect_state(page, "paused")
    page.get_by_role("button", name="Resume").click()
    expect_state(page, "waiting")

    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Go back").click()
    page.get_by_role("button", name="Priority").click()
    page.get_by_role("dialog").get_by_role("spinbutton").fill("-7")
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Progress")).to_contain_text("Priority-7")
    assert cluster.run("job", str(job))["state"] == "waiting"

    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Cancel job").click()
    expect(page.get_by_role("status")).to_have_text("Cancelled 5 tasks.")
    expect_state(page, "cancelled")


def test_one_task_in_a_million_is_found_by_zooming(cluster: Cluster, page: Page) -> None:
    job = cluster.submit(array="1-1000000", sleep=1)
    cluster.run("cancel", str(job), "--tasks", "654321")
    page.goto(cluster.url(f"/jobs/{job}"))
    grid = page.get_by_role("group", name="Task states")
    for label in ["1 cancelled, 2,499 waiting", "1 cancelled, 6 waiting", "Task 654321: cancelled"]:
        grid.get_by_role("link", name=label).click()
    expect(page.get_by_role("region", name="Task 654321")).to_contain_text("It has not run")
    page.get_by_role("link", name="Zoom out").click()
    expect(grid.get_by_role("link", name="1 cancelled, 6 waiting")).to_be_visible()


def test_many_groups_are_listed_in_pages(cluster: Cluster, page: Page) -> None:
    chain = [{"name": f"step-{at}", "sleep": 0, "after": [f"step-{at - 1}"] if at else []} for at in range(200)]
    page.goto(cluster.url(f"/jobs/{cluster.submit(groups=chain)}"))
    page.get_by_role("region", name="Groups").get_by_role("link", name="Next").click()
    page.get_by_role("link", name="step-12").click()
    expect(page.get_by_role("region", name="Group step-12")).to_contain_text("1 blocked")


def test_jobs_are_filtered_and_paged(cluster: Cluster, page: Page) -> None:
    for number in range(1, 53):
        cluster.submit(name=f"job-{number}", sleep=1, account="lighting" if number <= 2 else "default")
    cluster.run("pause", "1")
    page.goto(cluster.url("/jobs"))
    names = page.locator("tbody a")
    expect(names).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(names).to_have_text(["job-2", "job-1"])
    page.get_by_role("link", name="Newer").click()
    page.get_by_role("link", name="job-3", exact=True).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.get_by_role("link", name="job-3", exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text("job-3")
    page.go_back()
    expect(names).to_have_count(50)
    assert page.evaluate("scrollY") == place > 0
    page.get_by_role("link", name="Waiting").click()
    expect(names).to_have_count(50)
    page.get_by_role("combobox", name="Account").select_option("lighting")
    expect(names).to_have_text(["job-2"])
    page.get_by_role("link", name="Failed").click()
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_choices_made_before_the_page_is_redrawn_add_up(cluster: Cluster, page: Page) -> None:
    page.goto(cluster.url("/jobs"))
    page.get_by_role("combobox", name="Account").evaluate("""menu => {
        const tab = (text) => [...document.querySelectorAll(".tabs a")].find((link) => link.textContent === text);
        tab("Waiting").click();
        menu.value = "default";
        menu.dispatchEvent(new Event("change", { bubbles: true }));
        tab("Mine").click();
    }""")
    expect(page).to_have_url(re.compile(r"#/jobs\?state=waiting&account=default&mine=true$"))


@pytest.mark.failing_requests
def test_what_does_not_exist_is_named(cluster: Cluster, page: Page) -> None:
    page.goto(cluster.url("/jobs/99"))
    expect(page.get_by_role("main")).to_contain_text("no job 99")
    page.goto(cluster.url("/elsewhere"))
    expect(page.get_by_role("main")).to_contain_text("no such page")
    page.goto(cluster.url(f"/jobs/{cluster.submit(sleep=1)}?task=5"))
    expect(page.get_by_role("main")).to_contain_text("has no task 5")


def test_names_and_output_stay_text(cluster: Cluster, page: Page) -> None:
    markup = "<img src=x onerror=alert(1)>&\"'#?%"
    cluster.add_worker()
    command = ["printf", r"%s\033[2J\n", f"</pre><script>alert(1)</script>{markup}"]
    job = cluster.submit(name=f"{markup}\u202e", groups=[{"name": markup, "command": command}])
    cluster.await_state(job, "succeeded")
    page.goto(cluster.url("/jobs"))
    page.get_by_role("link", name=markup).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(markup + r"\u{202e}")
    page.get_by_role("link", name="Task 0: succeeded").click()
    expect(page.get_by_role("region", name="Standard output")).to_have_text(command[2])
    expect(page.locator("main img, main script")).to_have_count(0)
