import shutil
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import sync_playwright

from tests.harness.editor import Duel, Editor

MARKUP = "</script><img src=http://localhost:1/x onerror=alert(1)><b>"


@pytest.fixture
def visit(chromium):
    """Opens a page. `troubles` gathers console errors, dialogs and requests for anything else."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.troubles = []

        def open_page(address):
            page.on("console", lambda message: message.type == "error" and page.troubles.append(message.text))
            page.on("pageerror", lambda error: page.troubles.append(error))
            page.on("dialog", lambda dialog: page.troubles.append(dialog.message))
            page.on(
                "request",
                lambda request: request.url.startswith((address, "data:")) or page.troubles.append(request.url),
            )
            page.goto(address)
            return page

        yield open_page


def test_the_report_draws_its_charts_offline_and_keeps_names_as_text(trained, visit):
    shutil.copytree(trained.folder().path, trained.folder("<i>second").path)
    history = trained.folder("<i>second").history
    history.write_text(history.read_text().replace("against snapshots", f"against {MARKUP}"))
    with history.open("a") as file:
        file.write(trained.folder().history.read_text().replace('"Duel"', f'"{MARKUP}"') + '{"torn')
    trained.trainer("report", "run", "<i>second", "--output", "report.html").succeeds()
    page = visit((trained.path / "report.html").as_uri())
    page.wait_for_selector(".heatmaplayer image")
    assert page.locator("h2").all_inner_texts() == ["Duel", MARKUP]
    assert {"Strength", "Rating", "Score against opponents", "Entropy", "Losses", "Where the time went"} <= set(
        page.locator("h3").all_inner_texts()
    )
    for plot in page.locator(".plot").all():
        assert plot.locator(".js-line, .point, image").count()
    assert page.locator("figure").first.locator(".legendtext").all_text_contents() == ["run", "<i>second"]
    assert f"<i>second: {MARKUP}" in page.locator(".legendtext").all_text_contents()
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    assert page.troubles == []


def test_the_dashboard_follows_a_live_run_and_answers_only_to_its_own_address(workspace, visit):
    trainer = workspace.serve(None, "--dashboard")
    page = visit(address := trainer.says(r"http://127\.0\.0\.1:\d+/")[0])
    assert "Waiting for a game" in page.inner_text("header")
    Editor(trainer.port).play(Duel(), 100)
    page.wait_for_selector(".js-line", state="attached")
    assert page.troubles == []
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(urllib.request.Request(address, headers={"Host": "rebound.example"}))
