"""Report pages in headless Chromium."""

import os
import re
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import replay

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
MARKUP = "<img src=x onerror=alert(1)> & $x^2$ 広告"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture(scope="module", params=["evaluate", "train", "audit", "simulate"])
def result(request, clicks, trained):
    log = replay.scan(clicks.with_columns(pl.col("device", "ad").replace(["tablet", "ad1"], MARKUP)), context="device")
    return {
        "evaluate": lambda: replay.evaluate(log, {MARKUP: replay.Always("ad3"), "even": "uniform"}, by="device"),
        "train": lambda: trained,
        "audit": lambda: replay.audit(log, by="device"),
        "simulate": lambda: replay.simulate({MARKUP: "exp3"}, rounds=500, seeds=2),
    }[request.param]()


@pytest.fixture(scope="module")
def path(result, tmp_path_factory):
    result.to_html(path := tmp_path_factory.mktemp("page") / "report.html", command=f"replay {MARKUP}")
    return path


@pytest.mark.parametrize("width", [360, 1100])
def test_a_page_opens_offline_fits_the_screen_and_leads_with_the_answer(browser, result, path, width):
    page, fetched = browser.new_page(viewport={"width": width, "height": 700}, offline=True), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(path.as_uri())

    assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
    assert result.document().headline in page.inner_text("h1")
    assert page.locator("h1").bounding_box()["y"] < 100
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert MARKUP in page.inner_text("pre")
    drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && image.alt.length > 0)")
    assert drawn == [True for plot in result.document().plots if plot.is_telling] != []
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf())) <= 5
