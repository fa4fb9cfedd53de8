"""What matters is on the screen, on a laptop and on a phone."""

import pytest
from playwright.sync_api import Page, expect

from cluster import Cluster

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
NODE, SHOT = "render-node-01.farm.example.com", "seq08_shot0390_shadow_v012"
CUT_TEXT = """() => [...document.querySelectorAll("main .clipped, main h2")]
    .filter(it => it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 2)
    .map(it => it.textContent)"""
CONTRAST = """cell => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    const luminance = colour => {
        canvas.fillStyle = colour;
        canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(part => ((part / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const both = [getComputedStyle(cell).color, getComputedStyle(cell).backgroundColor].map(luminance);
    return Math.max(...both) / Math.min(...both);
}"""


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_names_are_whole_and_nothing_lies_beside_the_screen(cluster: Cluster, page: Page, size: dict[str, int]) -> None:
    page.set_viewport_size({"width": size["width"], "height": size["height"]})
    cluster.add_worker(NODE)
    job = cluster.submit(name=SHOT, groups=[{"name": SHOT, "sleep": "10m"}, {"name": "b", "sleep": 1, "after": SHOT}])
    for path, name in [("/", NODE), (f"/jobs/{job}", NODE), (f"/nodes/{NODE}", SHOT), ("/accounts", "lighting")]:
        page.goto(cluster.url(path))
        page.reload()
        expect(page.get_by_role("main")).to_contain_text(name)
        assert page.evaluate(CUT_TEXT) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], path
    for path, parts in [("/nodes", [NODE, "Drain"]), ("/jobs", [SHOT, "running", ":"])]:
        page.goto(cluster.url(path))
        for text in parts:
            expect(page.locator("tbody").get_by_text(text)).to_be_in_viewport(ratio=0.95)
        assert page.evaluate(CUT_TEXT) == [], path


def test_a_full_node_can_be_read_in_either_theme(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    cluster.submit(cpus=4, sleep="10m")
    cell = page.get_by_role("link", name="Cores booked 100%, 1 task")
    assert cell.evaluate(CONTRAST) >= 4.5
    page.emulate_media(color_scheme="dark")
    assert cell.evaluate(CONTRAST) >= 4.5


def test_among_many_groups_the_failure_and_the_real_reason_come_first(cluster: Cluster, page: Page) -> None:
    cluster.add_worker()
    later = [{"name": f"later-{at}", "sleep": 0, "after": "stuck"} for at in range(28)]
    last = [{"name": "stuck", "sleep": 0, "where": "gpu=none"}, {"name": "broken", "command": ["false"]}]
    page.goto(cluster.url(f"/jobs/{cluster.submit(groups=later + last)}"))
    expect(page.get_by_role("region", name="Groups").locator("tbody a").first).to_have_text("broken")
    expect(page.get_by_role("region", name="Why it waits").get_by_role("listitem").first).to_contain_text("stuck")
    expect(page.get_by_text("no-node-matches")).to_be_in_viewport()
