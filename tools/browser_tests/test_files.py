"""A task's files."""

from playwright.sync_api import Page, expect

from cluster import Cluster

PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="120" height="80"><circle cx="60" cy="40" r="30"/></svg>'


def test_files_are_listed_and_images_shown(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    script = 'mkdir out; echo "$0" > out/a.svg; echo $ALLOT_ATTEMPT > "out/<b>#&é.html"; exit $((2 - ALLOT_ATTEMPT))'
    job = cluster.submit(command=["sh", "-c", script, PICTURE], fetch="out", retries=1)
    cluster.await_state(job, "succeeded")
    page.goto(cluster.url(f"/jobs/{job}"))
    files = page.get_by_role("region", name="Files")
    expect(files.get_by_role("listitem").get_by_role("link")).to_have_text(["out/<b>#&é.html", "out/a.svg"])
    expect(files.get_by_role("img", name="out/a.svg")).to_have_js_property("naturalWidth", 120)

    for attempt in (2, 1):
        page.goto(cluster.url(f"/jobs/{job}?attempt={attempt}"))
        with page.expect_download() as download:
            files.locator(f"li a[href*='attempt={attempt}']").first.click()
        assert download.value.path().read_text() == f"{attempt}\n"
