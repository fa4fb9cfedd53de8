"""A tour of every page in Firefox. Playwright cannot drive a stock Firefox, so Mozilla's own driver does."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from marionette_driver import By
from marionette_driver.marionette import Marionette

from cluster import PATIENCE_S, Cluster


@pytest.fixture
def firefox(tmp_path: Path) -> Iterator[Marionette]:
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("there is no `firefox` on the PATH")
    options = {"headless": True, "workspace": str(tmp_path), "gecko_log": str(tmp_path / "firefox.log")}
    driver = Marionette(bin=str(Path(program).resolve()), port=0, app="fxdesktop", **options)
    try:
        driver.start_session()
        driver.timeout.implicit = PATIENCE_S
        yield driver
    finally:
        driver.cleanup()


def test_every_page_works_in_firefox(cluster: Cluster, firefox: Marionette) -> None:
    def see(text: str, scope: str = "main") -> None:
        firefox.find_element(By.XPATH, f"//{scope}[contains(., '{text}')]")

    def click(text: str, scope: str = "") -> None:
        path = f"{scope}//*[self::a or self::button][.='{text}'][not(@aria-disabled='true')]"
        firefox.find_element(By.XPATH, path).click()

    cluster.add_worker()
    script = r"printf '1%%\r\033[32mtry {attempt}\033[0m\n'; [ {attempt} = 2 ]"
    cluster.await_state(cluster.submit(name="frames", command=["sh", "-c", script]), "failed")
    firefox.navigate(cluster.link())
    see("Nodes connected")
    click("Jobs")
    click("frames")
    see("try 1", "pre/span")
    click("Retry")
    click("Retry", "//dialog")
    see("try 2", "pre/span")
    click("node-1")
    see("Nothing runs here")
    click("Nodes")
    see("1 connected")
    click("Accounts")
    see("Licence nuke")
    click("Sign out")
    see("Sign in from a terminal")
