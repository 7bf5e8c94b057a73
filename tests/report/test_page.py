import shutil
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import sync_playwright

from tests.harness.editor import Duel, Editor
from tests.harness.workspace import config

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
    assert trained.trainer("report", "run", "<i>second", "--json").json()["path"].endswith("with-%3Ci%3Esecond.html")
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


def test_the_page_gives_the_figures_of_status_in_every_state_and_follows_a_resume(workspace, visit):
    def state_is(text):
        page.wait_for_function("text => document.getElementById('state').textContent === text", arg=text)

    trainer = workspace.serve(config(self_play={"referee_share": 0.4}), "--dashboard")
    page = visit(address := trainer.says(r"http://127\.0\.0\.1:\d+/")[0])
    editor = Editor(trainer.port)  # A dropped one closes its socket, and may count as gone before the page next asks.
    editor.play(Duel(), 150)
    state_is("Training")
    workspace.trainer("pause", "run").succeeds()
    state_is("Paused")
    trainer.stop()
    state_is("Stopped before max_steps")
    steps = workspace.stored()["step"] + 600
    trainer = workspace.serve(config(), "--dashboard", "--resume", "--max-steps", steps)
    assert trainer.says(r"http://127\.0\.0\.1:\d+/")[0] == address
    state_is("Waiting for a game: press Play")
    Editor(trainer.port).play(Duel())
    trainer.succeeds()
    state_is("Finished")
    entry, text = workspace.trainer("status", "run", "--json").json()["behaviors"]["Duel"], page.inner_text("main")
    progress = "{against:,}\n{score:.2f} ({low:.2f} to {high:.2f})".format(**entry["progress"])
    rating = "{rating:.0f} ± {rating_margin:.0f}".format(**entry)
    assert all(figure in text for figure in (f"{entry['step']:,}", progress, rating, entry["champion"]["path"]))
    assert page.locator(".verdict strong").text_content() == entry["verdict"]
