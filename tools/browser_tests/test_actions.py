"""An action does what the user saw: a question names its target, concerns what it counted, and goes with its page."""

from playwright.sync_api import Locator, Page, expect

from cluster import Cluster, after_file, until


def click(scope: Page | Locator, name: str) -> None:
    scope.get_by_role("button", name=name, exact=True).first.click()


def test_tasks_that_fail_while_a_question_is_open_are_left_alone(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    script = f"[ {{task}} = 2 ] || {after_file('go')}; exit 1"
    job = cluster.submit(name="frames", array="1-4", command=["sh", "-c", script])
    page.goto(cluster.url(f"/jobs/{job}"))
    click(page, "Waive")
    expect(page.get_by_role("dialog")).to_contain_text(f"Waive 1 failed task of job {job} (frames)?")
    (cluster.folder / "go").touch()
    cluster.await_state(job, "failed")
    click(page.get_by_role("dialog"), "Waive")
    expect(page.get_by_role("status")).to_have_text("Waived 1 task.")
    assert [task["state"] for task in cluster.run("tasks", str(job))] == ["failed", "waived", "failed", "failed"]


def test_a_retry_is_counted_and_takes_cancelled_tasks_only_if_asked(cluster: Cluster, page: Page) -> None:
    group = {"array": "1-3", "command": ["test", "{attempt}", "=", "2"]}
    job = cluster.submit(groups=[{"name": "a", **group}, {"name": "b", **group}])
    cluster.run("cancel", str(job), "--tasks", "2")
    cluster.add_worker()
    until(lambda: cluster.run("job", str(job))["finished_at"])
    page.goto(cluster.url(f"/jobs/{job}"))
    dialog = page.get_by_role("dialog")
    click(page, "Retry")
    expect(dialog).to_contain_text("Retry 4 failed tasks")
    expect(dialog.get_by_role("checkbox", name="Also retry 2 cancelled tasks")).not_to_be_checked()
    click(dialog, "Retry")
    expect(page.get_by_role("region", name="Progress")).to_contain_text("4 succeeded2 cancelled")
    click(page, "Retry")
    expect(dialog).to_contain_text("Retry 2 cancelled tasks")
    click(dialog, "Retry")
    expect(page.get_by_role("status")).to_have_text("Retrying 2 tasks.")


def test_a_running_task_is_signalled_and_requeued(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    script = f"trap ': >heard' USR2; : >ready{{attempt}}; {after_file('go')}"
    job = cluster.submit(command=["sh", "-c", script], signal="USR2@90s", grace=5)
    until((cluster.folder / "ready1").exists)
    page.goto(cluster.url(f"/jobs/{job}"))
    expect(page.get_by_role("main")).to_contain_text("signal USR2@1m")
    dialog = page.get_by_role("dialog")
    click(page.get_by_role("region", name="Task 0"), "Signal")
    dialog.get_by_role("textbox").fill("usr2")
    click(dialog, "Send")
    expect(page.get_by_role("status")).to_have_text("Signalled 1 task.")
    until((cluster.folder / "heard").exists)
    page.reload()
    click(page, "Requeue")
    click(dialog, "Requeue")
    expect(page.get_by_role("status")).to_have_text("Requeued 1 task.")
    until((cluster.folder / "ready2").exists)
    (cluster.folder / "go").touch()


def test_a_question_goes_with_its_page(cluster: Cluster, page: Page) -> None:
    for name in ("first", "second"):
        page.goto(cluster.url(f"/jobs/{cluster.submit(name=name, sleep=1)}"))
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
    click(page, "Cancel")
    expect(page.get_by_role("dialog")).to_contain_text("Cancel job 2 (second)?")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("first")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_second_click_does_nothing(cluster: Cluster, page: Page) -> None:
    job = cluster.submit(sleep=1)
    page.goto(cluster.url(f"/jobs/{job}"))
    click(page, "Pause")
    resume = page.get_by_role("button", name="Resume")
    expect(resume).to_be_enabled()
    resume.dispatch_event("click", {"detail": 2})
    click(page, "Priority")
    page.get_by_role("button", name="Set priority").dispatch_event("click", {"detail": 2})
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    resume.evaluate("button => { button.click(); button.click() }")
    expect(page.get_by_role("button", name="Pause")).to_be_enabled()
    assert [entry["action"] for entry in cluster.run("audit")][:2] == ["resume", "pause"]


def test_typing_replaces_the_old_priority(cluster: Cluster, page: Page) -> None:
    page.goto(cluster.url(f"/jobs/{cluster.submit(sleep=1, priority=5)}"))
    click(page, "Priority")
    page.keyboard.type("7\n")
    expect(page.get_by_role("status")).to_have_text("The priority is now 7.")


def test_a_drained_node_that_stopped_is_told_from_a_dead_one(cluster: Cluster, page: Page) -> None:
    workers = [cluster.add_worker(name) for name in ("dead", "rested")]
    page.goto(cluster.url("/nodes?state=up"))
    click(page.get_by_role("row", name="rested"), "Drain")
    page.get_by_role("textbox", name="Reason").fill("new fan")
    page.get_by_role("button", name="Drain node").dblclick()
    expect(page.locator("tbody a")).to_have_text(["dead"])
    for worker in workers:
        worker.terminate()
    page.goto(cluster.url("/nodes"))
    expect(page.locator("tbody .badge")).to_have_text(["gone", "drained"])
    row = page.get_by_role("row", name="rested")
    expect(row).to_contain_text("new fan")
    click(row, "Forget")
    expect(page.get_by_role("dialog")).to_contain_text("Its drain is dropped too")
    click(page, "Go back")
    click(row, "Resume")
    expect(page.locator("tbody .badge")).to_have_text(["gone", "gone"])
