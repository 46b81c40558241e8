"""`lookout eval`, and the simulator's exam."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, sample
from support.bag import Recording
from support.model import Reply, calling
from support.pictures import BLUE, GREEN, RED, colour_of, file_of, pixels_of, raw, solid

from sim.world import SIGN_TEXT


def write(path, lines):
    path.write_text("\ufeff" + "\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
    return path


@pytest.fixture
def exam(tmp_path):
    (tmp_path / "red.png").write_bytes(file_of(solid(RED)))
    recording = Recording().stream("/cam/image_raw", lambda seconds: raw(solid(GREEN if seconds < 2 else BLUE)), 4)
    recording.stream("/dead/image_raw", lambda _: raw(solid(BLUE)), 1).mcap(tmp_path / "run.mcap")
    lines = [
        {"question": "Which colour?", "images": ["red.png"], "expected": ["red", "crimson"], "tag": "photos"},
        "",
        {"question": "Is it green?", "bag": "run.mcap", "at": 1, "expected": True},
        {"question": "Is it green?", "bag": "run.mcap", "expected": "no"},
        {"question": "How far?", "image": "red.png", "expected": 2.5, "tolerance": 0.1, "tag": "photos"},
    ]
    return write(tmp_path / "exam.jsonl", lines)


def candidate(request):
    """The good model can tell distances, if it has tools."""
    if "green?" in request.text:
        return Reply("Yes." if GREEN in request.colours else "No.")
    if "How far" in request.text:
        return Reply("About 2.55 m" if request.tools and request.body["model"] == "good" else "3 m")
    return Reply("Red.")


def test_models_are_scored_with_tools_and_without(command, model, exam, tmp_path):
    model.script(candidate)
    runs = command.lines(None, "eval", exam, "--model", "good", "--model", "poor", "--save", tmp_path / "misses")
    scores = [(run["model"], run["tools"], run["right"], run["by_tag"]["photos"]) for run in runs]
    assert scores == [
        ("good", True, 4, [2, 2]),
        *((*run, 3, [1, 2]) for run in [("good", False), ("poor", True), ("poor", False)]),
    ]
    assert runs[0]["usage"] == {"input_tokens": 400, "output_tokens": 28} and runs[0]["mean_s"] > 0
    (miss,) = runs[1]["misses"]
    assert (miss["line"], miss["expected"], miss["answer"]) == (5, "2.5 ± 0.1", "3 m")
    assert colour_of(pixels_of((tmp_path / miss["saved"][0]).read_bytes())) == RED
    assert not (command.home / "ros").exists()

    passed = command.run(None, "eval", exam, "--model", "good", "--tools", "with", "--min-accuracy", "100%")
    assert passed.returncode == 0 and "good, with tools  4 of 4 (100%)" in passed.stdout
    failed = command.run(None, "eval", exam, "--model", "good", "--min-accuracy", 0.8)
    assert failed.returncode == 1 and "below 80%: good, without tools" in failed.stderr
    assert "missed line 5: How far?\n  expected 2.5 ± 0.1, got: 3 m\n" in failed.stdout


@pytest.mark.parametrize("options", [[], ["--schema"]])
def test_an_excuse_is_counted_apart_from_a_wrong_answer(command, model, exam, options):
    write(exam, [{"question": "Which colour?", "image": "red.png", "expected": "red"}] * 3)
    model.script(Reply('"Red"'), Reply('"Blue"'), Reply("I cannot tell if it is red or blue."))
    (run,) = command.lines(None, "eval", exam, "--tools", "without", *options)
    assert (run["right"], run["cannot_tell"], run["questions"]) == (1, 1, 3)
    assert ("response_format" in model.requests[0].body) == bool(options)


def test_an_error_is_a_miss_unless_the_server_is_at_fault(command, model, exam):
    model.script(Reply("image input is not supported", status=500))
    assert command.lines(None, "eval", exam)[0]["right"] == 0
    model.script(Reply("bad key", status=401))
    result = command.run(None, "eval", exam)
    assert (result.returncode, result.stdout) == (1, "") and "refused the key" in result.stderr
    model.script(lambda request: Reply("Yes.") if request.body["model"] == "good" else Reply("bad key", status=401))
    result = command.run(None, "eval", exam, "--model", "good", "--model", "other", "--json")
    assert (result.returncode, len(result.stdout.splitlines())) == (1, 2)


def test_each_bad_line_is_named_before_any_model_is_called(command, model, exam):
    good = {"question": "Red?", "image": "red.png", "expected": True}
    faults = [
        ('{"question": "Red?",}', "trailing comma"),
        ({**good, "expect": 1}, "unknown field `expect`"),
        ({**good, "image": "absent.png"}, "absent.png"),
        ({**good, "image": "run.mcap"}, "not a PNG"),
        ({**good, "expected": 2.5}, "needs a tolerance"),
        ({**good, "bag": "run.mcap"}, "either images, or a bag"),
        ({"question": "Red?", "bag": "run.mcap", "at": 99, "expected": True}, "is not in the bag"),
    ]
    result = command.run(None, "eval", write(exam, [good, *(line for line, _ in faults)]))
    named = dict(re.findall(r"line (\d): (.*)", result.stderr))
    assert [cause in named[str(number)] for number, (_, cause) in enumerate(faults, 2)] == [True] * len(faults)
    assert (result.returncode, model.requests, "1" in named) == (1, [], False)


@pytest.fixture(scope="module")
def simulated_exam(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exam")
    subprocess.run([sys.executable, "-m", "sim.exam", folder], cwd=ROOT, check=True)
    return folder / "exam.jsonl"


def examinee(request):
    """Answers from the pixels and the tools alone, but for the sign, which it cannot read."""

    def where(picture, channel):
        others = np.delete(picture, channel, 2).max(2)
        rows, columns = np.nonzero(picture[..., channel] > 2.0 * others + 20)
        return (columns.mean() / picture.shape[1] * 1000, rows.mean() / picture.shape[0] * 1000) if len(rows) else None

    results = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
    if "sign" in request.body["messages"][1]["content"][-1]["text"]:
        return Reply(SIGN_TEXT)
    if "come by" in request.text:
        seen = any(where(picture, 1) for picture in request.pictures)
        return (
            calling(("look_back", {"seconds": 60})) if request.tools and not results else Reply("Yes" if seen else "No")
        )
    x, y = where(request.pictures[0], 0)
    if "How many metres" not in request.text:
        return Reply("Yes" if (x < 500) == ("to the left" in request.text) else "No")
    if request.tools and not results:
        return calling(("measure_distance", {"x": x, "y": y}))
    return Reply(str(json.loads(results[0])["range_m"]) if results else "0")


@pytest.mark.heavy
def test_the_simulators_exam_can_be_passed_with_the_tools_and_not_without(command, model, simulated_exam):
    model.script(examinee)
    with_tools, without = command.lines(None, "eval", simulated_exam)
    assert (with_tools["misses"], with_tools["questions"]) == ([], 16)
    assert without["by_tag"] == {"direction": [4, 4], "distance": [0, 4], "fine print": [4, 4], "past visit": [2, 4]}


@pytest.mark.heavy
@pytest.mark.skipif(not os.environ.get("LOOKOUT_BENCHMARK"), reason="runs only with LOOKOUT_BENCHMARK=1")
def test_smolvlms_scores(command, smolvlm, simulated_exam, tmp_path):
    questions = json.loads(sample("vqa/questions.json").read_text())
    vqa = write(tmp_path / "vqa.jsonl", [{**one, "image": str(sample("vqa") / one["image"])} for one in questions])
    checkup = [json.loads(line) for line in sample("vision-checkup/exam.jsonl").read_text().splitlines()]
    for one in checkup:
        one["image"] = str(sample("vision-checkup") / one["image"])
        if isinstance(one["expected"], float):
            one["tolerance"] = 0
    command.parameters = {**smolvlm, "llm.temperature": 0, "llm.max_tokens": 60}
    for exam in (simulated_exam, vqa, write(tmp_path / "checkup.jsonl", checkup)):
        for options in ([], ["--schema"]):
            result = command.run(None, "eval", exam, "--tools", "with", *options)
            print(result.stdout)
            assert result.returncode == 0, result.stderr
