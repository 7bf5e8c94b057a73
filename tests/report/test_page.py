import shutil
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness.editor import Duel, Editor
from tests.harness.workspace import config
from trainer.errors import TrainerError
from trainer.report.dashboard import serve_dashboard
from trainer.store.checkpoints import stored_status
from trainer.store.history import append_history

MARKUP = "</script><img src=http://localhost:1/x onerror=alert(1)><b>"


def state_is(page, text):
    page.wait_for_function("text => document.getElementById('state').textContent === text", arg=text)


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
    titles = {"Strength: run", "Rating: <i>second", "Score against opponents", "Entropy", "Where the time went"}
    titles |= {"The actions that it uses: run", "The sensors that it relies on: <i>second"}
    assert titles <= set(page.locator("h3").all_inner_texts())
    for plot in page.locator(".plot").all():
        assert plot.locator(".js-line, .point, image").count()
    entropy = page.locator("figure", has_text="Entropy").first
    assert entropy.locator(".legendtext").all_text_contents() == ["run", "<i>second"]
    assert f"<i>second: {MARKUP}" in page.locator(".legendtext").all_text_contents()
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    assert page.troubles == []


def test_the_dashboard_follows_a_live_run_and_answers_only_to_its_own_address(workspace, visit):
    trainer = workspace.serve(None, "--dashboard")
    page = visit(address := trainer.says(r"http://127\.0\.0\.1:\d+/")[0])
    state_is(page, "Waiting for a game: press Play")
    assert "No game has played yet" in page.inner_text("main")
    Editor(trainer.port).play(Duel(), 100)
    page.wait_for_selector(".js-line", state="attached")
    assert page.troubles == []
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(urllib.request.Request(address, headers={"Host": "rebound.example"}))


def test_the_page_gives_the_figures_of_status_in_every_state_and_follows_a_resume(workspace, visit):
    trainer = workspace.serve(config(self_play={"referee_share": 0.4}), "--dashboard")
    page = visit(address := trainer.says(r"http://127\.0\.0\.1:\d+/")[0])
    editor = Editor(trainer.port)  # A dropped one closes its socket, and may count as gone before the page next asks.
    editor.play(Duel(), 150)
    state_is(page, "Training")
    workspace.trainer("pause", "run").succeeds()
    state_is(page, "Paused")
    trainer.stop()
    state_is(page, "Stopped before max_steps")
    steps = workspace.stored()["step"] + 600
    trainer = workspace.serve(config(), "--dashboard", "--resume", "--max-steps", steps)
    assert trainer.says(r"http://127\.0\.0\.1:\d+/")[0] == address
    state_is(page, "Waiting for a game: press Play")
    Editor(trainer.port).play(Duel())
    trainer.succeeds()
    state_is(page, "Finished")
    entry, text = workspace.trainer("status", "run", "--json").json()["behaviors"]["Duel"], page.inner_text("main")
    rating = "{rating:.0f} ± {rating_margin:.0f}".format(**entry)
    assert all(figure in text for figure in (entry["evidence"], rating, entry["champion"]["path"]))
    assert f"{entry['step']:,} of {steps:,} steps" in page.inner_text("header")
    assert page.locator(".verdict strong").text_content() == entry["verdict"]


def live_status(workspace, **figures):
    status = stored_status(workspace.checkpoint())
    entry = status["behaviors"]["Duel"] | {"max_steps": 9000, "steps_per_second": 50, "eta_seconds": 100} | figures
    return status | {"state": "training", "behaviors": {"Duel": entry}}


@pytest.mark.parametrize("fails", [False, True])
def test_the_last_state_reaches_a_page_that_gets_no_time_until_the_trainer_is_gone(trained, visit, fails):
    status = live_status(trained)
    with suppress(TrainerError), serve_dashboard(trained.folder(), 0, lambda: status) as port:
        page = visit(f"http://127.0.0.1:{port}/")
        state_is(page, "Training")
        debugger = page.context.new_cdp_session(page)
        debugger.send("Debugger.enable")
        debugger.send("Debugger.pause")
        status = live_status(trained, step=9000)
        if fails:
            raise TrainerError("the disk is gone")
        status["state"] = "finished"
    debugger.send("Debugger.disable")
    last = "Failed: the terminal has the error" if fails else "Finished"
    state_is(page, last)
    with page.expect_event("requestfailed", lambda request: request.url.endswith("content.json")):
        pass
    page.wait_for_timeout(100)
    assert page.text_content("#state") == last
    assert "9,000 of 9,000 steps" in page.inner_text("header")


def test_a_refresh_keeps_the_selected_path_and_the_top_says_how_long_is_left(trained, visit):
    status = live_status(trained, judging="The team with the higher last reward wins.")
    with serve_dashboard(trained.folder(), 0, lambda: status) as port:
        page = visit(f"http://127.0.0.1:{port}/")
        assert "1m 40s left" in page.inner_text("header")
        assert "The team with the higher last reward wins." in page.inner_text(".verdict")
        page.click(".model code")
        rival = {"name": "scripted", "score": 0.8, "low": 0.7, "high": 0.9, "games": 99}
        status = live_status(trained, step=8000, fixed_rivals=[rival]) | {"notes": ["A line above the cards."]}
        append_history(trained.folder(), "summary", "Duel", 8000, {"values": {"Goals": 1, "Policy/Entropy": 0.5}})
        page.wait_for_selector("text=8,000 of 9,000 steps")
        assert "against the scripted rival\n0.80 (0.70 to 0.90)" in page.inner_text("dl")
        selected = page.evaluate("getSelection().toString()").strip()
    assert selected == str((trained.folder().path / "Duel-best.onnx").resolve())


def test_a_resume_keeps_the_cards_and_the_steps(trained, visit):
    def cards():
        return page.locator("dt, .verdict strong, .model code, .steps").all_text_contents()

    status = live_status(trained, max_steps=4000)
    with serve_dashboard(trained.folder(), 0, lambda: status) as port:
        page = visit(f"http://127.0.0.1:{port}/")
        before = cards()
    status = None  # A resume has none until it has loaded torch.
    with serve_dashboard(trained.folder(), port, lambda: status):
        state_is(page, "Starting")
        assert cards() == before
        status = live_status(trained, max_steps=4000, reward=None, steps_per_second=0) | {"state": "waiting"}
        state_is(page, "Waiting for a game: press Play")
        assert cards() == before
        assert page.locator("dd").first.text_content() != "-"


@pytest.mark.parametrize("self_play", [{}, None], ids=["self-play", "no self-play"])
def test_at_every_look_at_a_live_run_the_file_that_the_page_names_is_there(workspace, visit, self_play):
    def look():
        paths = [Path(text) for text in page.locator(".model code").all_text_contents()]
        assert all(path.is_file() for path in paths)
        assert page.inner_text("body").count(".onnx") == len(paths)
        return paths

    trainer = workspace.serve(config(self_play=self_play), "--dashboard")
    page = visit(trainer.says(r"http://127\.0\.0\.1:\d+/")[0])
    looks, editor, duel = [look()], Editor(trainer.port), Duel()
    while len(looks) < 25 and sum(map(bool, looks)) < 3:
        assert editor.play(duel, 5 * len(looks))
        page.reload()
        looks.append(look())
    assert looks[-1], "no look at the live run named a model"
    trainer.stop()
    state_is(page, "Stopped before max_steps")
    assert look()
