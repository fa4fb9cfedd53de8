"""The keyboard, and what refreshing must leave alone."""

from playwright.sync_api import Locator, Page, expect

from cluster import Cluster, after_file


def tab_to(page: Page, target: Locator) -> None:
    expect(target).to_be_visible()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("element => element.matches(':focus-visible')"):
            expect(target).to_have_css("outline-style", "solid")
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_a_task_is_retried_by_keyboard_alone(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    cluster.submit(name="frames", array="1-3", command=["test", "{task}.{attempt}", "!=", "3.1"])
    page.keyboard.press("2")
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
    tab_to(page, page.get_by_role("link", name="frames"))
    page.keyboard.press("Enter")
    expect(page).to_have_title("Job 1 failed · Allot")
    tab_to(page, page.get_by_role("link", name="Task 1: succeeded"))
    for key in ["ArrowRight", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#tip")).to_have_text("Task 3: failed")
    retry = page.get_by_role("region", name="Task 3").get_by_role("button", name="Retry")
    tab_to(page, retry)
    page.keyboard.press("Enter")
    expect(page).to_have_title("Job 1 succeeded · Allot")
    expect(retry).to_be_focused()


def test_focus_and_typing_survive_new_rows(cluster: Cluster, page: Page) -> None:
    cluster.submit(name="older", sleep=1)
    page.goto(cluster.url("/jobs"))
    page.get_by_role("spinbutton").wait_for()
    page.keyboard.press("/")
    page.keyboard.type("er")
    tab_to(page, page.get_by_role("link", name="older"))
    cluster.submit(name="newer", sleep=1)
    expect(page.locator("tbody a")).to_have_text(["newer", "older"])
    expect(page.get_by_role("link", name="older")).to_be_focused()
    expect(page.get_by_role("searchbox", name="Name")).to_have_value("er")


def test_growing_output_is_followed_until_the_reader_scrolls_or_selects(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    job = cluster.submit(command=["sh", "-c", f"seq 200; {after_file('go')}; echo last words"])
    page.goto(cluster.url(f"/jobs/{job}?task=0"))
    output = page.get_by_role("region", name="Standard output")
    expect(output).to_contain_text("200")
    assert output.evaluate("pre => pre.scrollTop > 0 && pre.scrollHeight - pre.scrollTop - pre.clientHeight < 4")
    output.evaluate("pre => getSelection().setBaseAndExtent(pre.firstChild, 0, pre.firstChild, 3)")
    output.evaluate("pre => { pre.scrollTop = 40 }")
    (cluster.folder / "go").touch()
    expect(output).to_contain_text("last words")
    expect(page).to_have_title(f"Job {job} succeeded · Allot")
    assert output.evaluate("pre => [pre.scrollTop, getSelection().toString()]") == [40, "1\n2"]


def test_a_hidden_tab_asks_nothing(cluster: Cluster, page: Page) -> None:
    # A headless tab is never hidden, so the page is told that it is. Its clock is simulated.
    show = """visible => {
        Object.defineProperty(document, "hidden", {value: !visible, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    count_polls = """() => {
        const real = fetch;
        window.polls = 0;
        window.fetch = (url, options) => { polls += url.endsWith("/status"); return real(url, options) };
    }"""
    page.clock.install()
    page.reload()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    page.evaluate(show, False)
    page.evaluate(count_polls)
    page.clock.run_for(60_000)
    assert page.evaluate("polls") == 0
    page.evaluate(show, True)
    assert page.evaluate("polls") > 0


def test_the_theme_follows_the_system_unless_one_is_chosen(page: Page) -> None:
    light, dark = "rgb(244, 245, 248)", "rgb(14, 17, 22)"
    expect(page.locator("html")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("background-color", light)
