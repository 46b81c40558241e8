"""What `lookout log` hands over: filtered lists, totals, JSON Lines and the HTML report."""

import json
import shutil
import subprocess
from datetime import datetime, timezone

import pytest
from playwright.sync_api import expect, sync_playwright
from support import BUILD, sample, wait_for
from support.browser import HOSTILE, expect_loaded, launch
from support.model import Reply, calling
from support.robot import transform


@pytest.fixture
def inspection(node, robot, model):
    """Three questions of a round, and one of someone else. It returns a time after the round's first."""
    robot.publish("tf", transform("map", "base_link", x=3, y=-2))
    wait_for(lambda: node.ask("Other?")["evidence"][0]["pose"], "the pose")
    zoom = calling(("zoom", {"left": 0, "top": 0, "right": 500, "bottom": 500}))
    model.script(Reply("**No** leak."), zoom, Reply(f"Öl {HOSTILE}"), Reply("Wrong key", status=401))
    node.ask("Pump 1?", conversation="round")
    between = datetime.now(timezone.utc).isoformat()
    node.ask("Pump 2?", conversation="round")
    node.ask("Pump 3?", conversation="round")
    wait_for(lambda: "refused the key" in node.command("log").stdout, "the journal")
    return between


def questions(node, *words):
    return [json.loads(line)["text"] for line in node.command("log", "--json", *words).stdout.splitlines()]


def test_the_log_is_filtered_and_totalled(node, inspection):
    assert questions(node, "--conversation", "round") == ["Pump 1?", "Pump 2?", "Pump 3?"]
    assert questions(node, "--from", inspection) == ["Pump 2?", "Pump 3?"]
    assert questions(node, "--from", "1h", "--to", inspection, "--text", "pump") == ["Pump 1?"]
    assert questions(node, "--text", "öl PUMP") == ["Pump 2?"]
    assert questions(node, "--text", "%") == questions(node, "--to", "1h") == []
    assert "--from is later than --to" in node.command("log", "--from", "1h", "--to", "2h").stderr

    usages = [event["usage"] for event in node.events if "usage" in event][-3:]
    tokens = "{} tokens in, {} out".format(*(sum(u[key] for u in usages) for key in ("input_tokens", "output_tokens")))
    by_use, total = node.command("log", "--conversation", "round").stderr.splitlines()
    assert by_use == f"scripted, for questions: 3 calls, {tokens}"
    assert total == f"queries: 3, alerts: 0, model calls: 3, {tokens}"


def test_the_calls_of_watches_count_in_the_totals(node, model):
    model.script(Reply("Yes."))
    node.ending(node.send(watch="smoke"))
    # One call tests the model, and one checks the frame.
    wait_for(lambda: "queries: 1, alerts: 1, model calls: 2," in node.command("log").stderr, "the totals")
    assert "queries: 0, alerts: 1," in node.command("log", "--text", "triggered").stderr


def test_the_report_is_one_file_with_each_answer_picture_time_and_place(node, inspection, tmp_path):
    assert node.command("log", "--conversation", "round", "--html", tmp_path / "round.html").returncode == 0
    with sync_playwright() as playwright:
        page, urls = launch(playwright).new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto((tmp_path / "round.html").as_uri())
        expect(page).to_have_title(f"lookout report: {node.name}, conversation round")
        expect(page.locator(".answer, .error")).to_contain_text(["No leak.", f"Öl {HOSTILE}", "refused the key"])
        expect_loaded(page.locator("img"), 64, 64, 512, 64)
        expect(page.locator("figcaption").first).to_contain_text("robot at 3.0, -2.0 in map")
        expect(page.locator("figcaption time").first).to_contain_text(datetime.now().strftime("%Y-"))
        assert page.locator("script").count() == 0
        box = page.locator("img").first.bounding_box()
        assert box["width"] > 300 and box["height"] / box["width"] == pytest.approx(48 / 64, abs=0.01)
    assert urls == [(tmp_path / "round.html").as_uri()]

    journal = min(node.journal_files())
    assert "that is the journal itself" in node.command("log", "--html", journal).stderr
    assert len(questions(node, "--conversation", "round")) == 3


def test_a_report_of_a_journal_of_version_1(tmp_path):
    journal = shutil.copy(sample("stored/journal-v1.sqlite"), tmp_path)
    log = [BUILD / "lookout", "log", "--file", journal]
    records = subprocess.check_output([*log, "--json", "-n", "1000"], text=True).splitlines()
    subprocess.run([*log, "--html", tmp_path / "report.html"], check=True)
    report = (tmp_path / "report.html").read_text()
    assert report.count("<article") == len(records) and "model calls: at least" in report
    assert "data:image/jpeg" in report and "no longer kept" not in report
