"""The report, in a real browser."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from metarl.cli.main import main
from tests.commands import require
from tests.reporting.runs import write_run

HOSTILE = '<img src=x onerror="document.title=1">'
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = require(shutil.which("chromium"), "chromium")
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(require(shutil.which("chromedriver"), "chromium-driver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.mark.slow
def test_the_page_stands_alone_and_shows_names_as_text(tmp_path, browser):
    runs = [
        write_run(tmp_path / "a", 0, {HOSTILE: 0.2}),
        write_run(tmp_path / "b", 1, {HOSTILE: 0.6}),
        f"{HOSTILE}={write_run(tmp_path / '<i>', 0, {HOSTILE: 1}, reward_version='v1')}",
    ]
    assert main(["report", *runs, "--output", str(tmp_path / "out")]) == 0
    browser.get((tmp_path / "out/report.html").rename(tmp_path / "moved.html").as_uri())

    def texts(selector):
        return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]

    assert browser.title == "metarl report: ml10"
    assert texts(".scores tbody tr") == [
        "test rl2 200 40.0 ± 28.3 (n=2) † 40.0 [20.0, 60.0] †",
        f"test {HOSTILE} 200 100.0 (n=1) † 100.0 †",
    ]
    assert texts(".pairs tbody tr") == [f"test rl2 {HOSTILE} -60.0 † -60.0 † 0.00 †"]
    assert texts("#warnings li") == [f"ml10 mixes reward versions: v2 (rl2); v1 ({HOSTILE})"]
    widths = browser.execute_script("return [...document.images].map(i => i.naturalWidth)")
    assert len(widths) == 4 and min(widths) > 400
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []

    settings = browser.find_element(By.CSS_SELECTOR, "#runs details")
    folded = settings.size["height"]
    settings.find_element(By.TAG_NAME, "summary").click()
    assert settings.size["height"] > 5 * folded and "core: gru" in settings.text
    browser.set_window_size(500, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
