"""SmolVLM in a live llama-server, which is what the default provider expects."""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support import is_listening, wait_for
from support.node import free_port, stop
from support.pictures import BLUE, RED, raw, solid

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(
        not os.environ.get("LOOKOUT_LLAMA_SERVER"), reason="needs llama.cpp: run scripts/test --llama-cpp"
    ),
]
GGUF = Path(os.environ.get("LOOKOUT_GGUF", ""))
MODEL, PROJECTOR = GGUF / "smolvlm.gguf", GGUF / "projector.gguf"
CONTEXT_TOKENS = 4096


@contextlib.contextmanager
def serving(folder, *files):
    """Yields a node's parameters as soon as the server listens, which is before it has loaded the model."""
    port = free_port()
    command = [os.environ["LOOKOUT_LLAMA_SERVER"], *files, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--ctx-size", CONTEXT_TOKENS, "--parallel", 1, "--temp", 0, "--flash-attn", "off"]
    # conda-forge's build has no fast kernels but those of BLAS. That encodes the pictures only if it is named here,
    # the projector is f32, and flash attention is off.
    env = os.environ | {"MTMD_BACKEND_DEVICE": "BLAS", "OMP_WAIT_POLICY": "passive"}
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(list(map(str, command)), env=env, stdout=log, stderr=log)
    try:
        wait_for(lambda: server.poll() is not None or is_listening(port), "llama-server")
        assert server.poll() is None, (folder / "server.log").read_text()
        yield {"llm.base_url": f"http://127.0.0.1:{port}/v1", "llm.model": ""}
    finally:
        stop(server)


@contextlib.contextmanager
def withheld(path):
    """Makes other processes wait when they open the file, for up to the kernel's lease-break-time of 45 s."""
    with path.open("r+b") as file:
        # The holder of a lease is told of each who waits. The usual signal, SIGIO, would end this process.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        yield lambda: fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)


@pytest.fixture(scope="module")
def llama_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("llama"), "--model", MODEL, "--mmproj", PROJECTOR) as parameters:
        yield parameters


@pytest.fixture
def node(start, camera, llama_server):
    return start(llama_server)


def ask(node, text, **fields):
    ending = node.ending(node.send(text, **fields), 150)
    print("RESULT", repr(ending.get("text") or ending["message"]), ending["timings"]["total_ms"])
    return ending


def test_it_names_colours_with_the_default_settings(node, camera):
    for colour, name, other in [(RED, "red", "blue"), (BLUE, "blue", "red")]:
        camera.show(raw(solid(colour, 320, 240)))
        camera.wait_for_frames(20)
        answer = ask(node, "What color is the picture?")
        assert name in answer["text"].lower() and other not in answer["text"].lower()
        assert answer["usage"]["input_tokens"] > 0
        assert "".join(delta["text"] for delta in node.events_of(answer["id"], "delta")) == answer["text"]


def test_a_schema_gives_json(node):
    assert ask(node, "Is the picture red?", schema={"type": "boolean"})["json"] is True


def test_a_question_that_overflows_the_context_is_an_error(node):
    # Each digit is a token.
    error = ask(node, "7" * CONTEXT_TOKENS)
    assert error["code"] == "context_overflow" and f"({CONTEXT_TOKENS} tokens)" in error["message"]
    assert ask(node, "Say OK.", cameras=[])["type"] == "answer"


def test_doctor_finds_that_the_model_sees_and_calls_no_tools(node):
    """This model's template has no tools, and the server ignores them without a word."""
    doctor = node.start_command("doctor")
    try:
        report, _ = doctor.communicate(timeout=400)
    finally:
        stop(doctor)
    print(report)
    levels = {subject: level for level, subject, *_ in map(str.split, report.splitlines())}
    assert [levels[subject] for subject in ("model", "vision", "tools")] == ["ok", "ok", "warn"]
    assert doctor.returncode == 0


def test_a_server_without_its_projector_gives_no_answer_about_a_picture(start, camera, tmp_path):
    with serving(tmp_path, "--model", MODEL) as parameters:
        node = start(parameters)
        assert ask(node, "What color is the picture?")["code"] == "no_vision"
        doctor = node.command("doctor")
        print(doctor.stdout)
        assert doctor.returncode == 1 and "fail  vision " in doctor.stdout and "mmproj" in doctor.stdout


def test_a_server_that_is_loading_is_waited_for(start, tmp_path):
    model = Path(shutil.copy(MODEL, tmp_path))
    with withheld(model) as release, serving(tmp_path, "--model", model) as parameters:
        node = start(parameters)
        id = node.send("Say OK.", cameras=[])
        # The retries of any other 503 would have run out by then.
        node.wait_for_seconds(8)
        assert [event["type"] for event in node.events_of(id)] == ["accepted"]
        release()
        assert node.ending(id, 150)["type"] == "answer"
    model.unlink()
