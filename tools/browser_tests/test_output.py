"""Reading what tasks wrote."""

import sys

from playwright.sync_api import Locator, Page, expect

from cluster import Cluster, after_file


def run(cluster: Cluster, page: Page, *command: str, **options: str) -> Locator:
    """Opens the task of a new job, and gives its standard output."""
    cluster.add_worker()
    page.goto(cluster.url(f"/jobs/{cluster.submit(command=command, **options)}"))
    return page.get_by_role("region", name="Standard output")


def test_output_reads_as_on_a_terminal(page: Page) -> None:
    cases = {
        "10%\r20%\r100%\ndone\r\n": "100%\ndone\n",
        "a long line\rshort": "shortg line",
        "a long line\r\x1b[Kshort": "short",
        "a long line\x1b[2K\x1b[1Gshort": "short",
        "outer 1\ninner\x1b[A\router 2\n": "outer 2\ninner",
        "ab\bc\a\0\x1b[2J\x1b[?25l\x1b(B\td": "ac\td",
        "\x1b]0;title\aa\x1b]8;;https://example.com\x1b\\b\x1b]8;;\x1b\\": "ab",
        "\x1b[38;5;196ma\x1b[38;2;1;2;3mb\x1b[mc\x1b[3": "abc",
    }
    show = """async outputs => {
        const { screen } = await import("/assets/terminal.js");
        return outputs.map(output => screen(output, 1000).runs.map(run => run.text).join(""));
    }"""
    assert page.evaluate(show, list(cases)) == list(cases.values())


def test_colours_are_drawn(cluster: Cluster, page: Page) -> None:
    output = run(cluster, page, "printf", r"\033[1;31merror\033[0m: <b>no</b>\n")
    expect(output).to_have_text("error: <b>no</b>")
    expect(output.locator("*")).to_have_text(["error"])
    expect(output.locator("*")).to_have_css("color", "rgb(196, 43, 50)")


def test_a_progress_bar_does_not_push_an_error_out(cluster: Cluster, page: Page) -> None:
    program = "print('no texture'); print(*(f'{at:80}' for at in range(20001)), sep='\\r')"
    expect(run(cluster, page, sys.executable, "-c", program)).to_have_text("no texture 20000")


def test_a_long_live_log_holds_still_while_it_is_read(cluster: Cluster, page: Page) -> None:
    output = run(cluster, page, "sh", "-c", f"seq 30000; {after_file('go')}; seq 30001 60000")
    expect(output).to_contain_text("30000")
    output.evaluate("pre => { pre.scrollTop = 500 }")
    before = output.evaluate("pre => [pre.scrollTop, pre.textContent]")
    (cluster.folder / "go").touch()
    newer = page.get_by_role("button", name="Show newer output")
    expect(newer).to_be_visible()
    assert output.evaluate("pre => [pre.scrollTop, pre.textContent]") == before
    newer.click()
    expect(output).to_contain_text("60000")


def test_errors_come_before_long_output(cluster: Cluster, page: Page) -> None:
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(run(cluster, page, "sh", "-c", "seq 5000; echo broken >&2")).to_contain_text("5000")
    expect(page.get_by_role("region", name="Standard error")).to_be_in_viewport()


def test_output_that_went_elsewhere_is_pointed_to(cluster: Cluster, page: Page) -> None:
    run(cluster, page, "echo", "hello", stdout=str(cluster.folder / "out-{job}-{task:03}.{attempt}.log"), stderr="none")
    task, path = page.get_by_role("region", name="Task 0"), cluster.folder / "out-1-000.1.log"
    expect(task).to_contain_text(f"Standard output goes to {path} on node-1.")
    expect(task).to_contain_text("Standard error is discarded.")
    cluster.await_state(1, "succeeded")
    assert path.read_text() == "hello\n"


def test_a_gang_shows_one_member_at_a_time(cluster: Cluster, page: Page) -> None:
    cluster.add_worker("other")
    output = run(cluster, page, "sh", "-c", "echo on $ALLOT_NODE", nodes="2", prefer="node=other")
    expect(output).to_have_text("on other")
    expect(page.get_by_text("on each of 2 nodes")).to_be_visible()
    page.get_by_label("Member").select_option(label="Rank 1 on node-1")
    expect(output).to_have_text("on node-1")
