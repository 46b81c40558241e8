"""Parameters as people write them: the same result, or a message that names the cause."""

import pytest
from support import ROOT
from support.bag import Recording
from support.pictures import BLUE, GREEN, RED, file_of, raw, solid

SHIPPED = (ROOT / "config/lookout.yaml").read_text()


def refusal(node):
    assert node.process.wait(30) == 1
    return node.console


@pytest.mark.parametrize(
    "spell",
    [
        pytest.param(lambda text: text, id="as shipped"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: text.replace(".0\n", "\n").replace("8\n", "8.0\n"), id="integers and floats"),
        pytest.param(lambda text: text.replace('[""]', "[]"), id="empty lists"),
        pytest.param(lambda text: text.replace('cameras: [""]', "cameras: [front/image_raw]"), id="no slash"),
        pytest.param(lambda text: text.replace('cameras: [""]', "cameras: front/image_raw/"), id="no list"),
        pytest.param(lambda text: text.replace("/**:", "/**/lookout:"), id="wildcard section"),
        pytest.param(lambda text: text.replace("/**:", "lookout:"), id="named section"),
    ],
)
def test_the_shipped_configuration_in_any_spelling(spell, robot, start, model, tmp_path):
    robot.publish("front/image_raw", raw(solid(RED)))
    text = SHIPPED.replace('base_url: ""', f"base_url: {model.url}").replace("max_side: 1024", "max_side: 32")
    (file := tmp_path / "lookout.yaml").write_bytes(spell(text).encode())
    (picture,) = start(args=["--params-file", file]).look()
    assert picture.shape == (24, 32, 3)
    assert model.requests[-1].body["model"] == "scripted"


def test_every_fault_is_named_at_once(start):
    wrong = {
        "llm.modle": ("x", "did you mean llm.model?"),
        "llm.provider": ("opnai", "one of openai-compatible, openai"),
        "llm.timeout_s": (-1, "a number from"),
        "llm.base_url": ("localhost:8080", "http://"),
        "llm.max_images": (2.5, "a whole number"),
        "image.format": ("gif", "one of png, jpeg"),
        "history.seconds": (float("nan"), "a number from"),
        "cameras": (["front camera"], "not the name of a topic"),
        "access.forbidden": (["/cabin/[a"], "glob"),
        "web.address": ("everywhere", "an IP address"),
        "watch.webhook_env": ("http://127.0.0.1/secret", "no variable has that name"),
    }
    console = refusal(start({name: value for name, (value, _) in wrong.items()}, ready=False))
    for name, (_, advice) in wrong.items():
        assert any(line.startswith(f"  {name}: ") and advice in line for line in console.splitlines()), name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"args": ["--params-file", "absent.yaml"]}, "absent.yaml"),
        ({"args": ["-r", "nonsense"]}, "nonsense"),
        ({"parameters": {"prompt.images": ["absent.png"]}}, "prompt.images: cannot use absent.png"),
        ({"parameters": {"use_sim_time": "yes please"}}, "use_sim_time"),
        ({"parameters": {"cameras": ["/a/image"], "access.forbidden": ["/a/*"]}}, "do not allow /a/image"),
        ({"parameters": {"access.forbidden": ["\u201c/front/*\u201d"]}}, "quotation mark"),
        ({"parameters": {"access.forbidden": "/rear/*, /front/*"}}, "holds a list"),
        ({"parameters": {"Access.forbidden": ["/front/*"]}}, "did you mean access.forbidden?"),
        ({"parameters": {"llm.provider": "anthropic", "llm.temperature": 0}}, "takes no temperature"),
        ({"args": ["-p", "camera:=/x"]}, "did you mean cameras?"),
        ({"args": ["access.forbidden:=/front/*"]}, "a parameter is -p NAME:=VALUE"),
        ({"args": ["--", "--params-file", "params.yaml"]}, "must come after --ros-args"),
    ],
)
def test_a_start_that_cannot_work_names_its_cause(start, options, cause):
    assert cause in refusal(start(ready=False, **options))


SECTION = "/**:\n  ros__parameters:\n    use_sim_time: false\n"
SYSTEM_LINE = SHIPPED[: SHIPPED.index("system: ")].count("\n") + 1
SLIPS = {
    "rules beside ros__parameters": (SECTION + "  access:\n    forbidden: [/front/*]\n", "ros__parameters"),
    "rules at the margin": (SECTION + "access.forbidden: [/front/*]\n", "ros__parameters"),
    "one underscore": (SECTION + "lookout:\n  ros_parameters:\n    access.forbidden: [/front/*]\n", "ros__parameters"),
    "a name beside its group": (SECTION + "    prompt:\n    system: You are a forklift.\n", "o value"),
    "no space": (SECTION + "    prompt:\n      system:You are a forklift.\n", "prompt.system: its name must be"),
    "an equals sign": (SECTION + "    llm:\n      max_images = 2\n", "llm.max_images: its name must be"),
    "no-break space": (SECTION + "    prompt:\n      system:\u00a0You are a forklift.\n", "no-break space"),
    "no-break space before a colon": (SECTION + "    prompt.system:\u00a0Note: be brief.\n", "no-break space"),
    "no-break space in the indentation": (SECTION + "    \u00a0\u00a0system: You are a forklift.\n", "no-break space"),
    "no-break space that breaks the YAML": (
        SHIPPED.replace("system: ", "system:\u00a0"),
        f"line {SYSTEM_LINE} has a no-break",
    ),
    "zero-width space": (SECTION + "    \u200bcameras: [/rear/image_raw]\n", "U+200B"),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_that_would_drop_a_parameter_is_refused_by_the_node_and_on_a_bag(start, command, model, tmp_path, slip):
    text, cause = SLIPS[slip]
    (file := tmp_path / "lookout.yaml").write_text(text)
    assert cause in refusal(start(args=["--params-file", file], ready=False))
    bag = Recording().stream("/front/image_raw", lambda _: raw(solid(RED)), 1).mcap(tmp_path / "run.mcap")
    result = command.run(bag, "ask", "?", "--params-file", file)
    assert (result.returncode, model.requests) == (1, []) and cause in result.stderr


def test_a_name_that_may_have_slipped_out_of_its_group_gets_a_warning(start):
    assert "system is ignored; if you meant prompt.system" in start({"system": "You are a forklift."}).console


def test_other_nodes_parameters_are_left_alone(start, camera):
    node = start(
        {"robot_radius": 0.3, "amcl.alpha1": 0.2, "image_transport": "raw", "map.topic": "/map", "camera.fps": 5}
    )
    assert node.ask()["text"] == "All clear."


@pytest.mark.parametrize(("section", "is_slip"), [("lookuot", True), ("/lookout", True), ("/other/lookout", False)])
def test_access_rules_in_a_section_that_misses_the_node_stop_the_start(start, camera, tmp_path, section, is_slip):
    (file := tmp_path / "rules.yaml").write_text(f"{section}:\n  ros__parameters:\n    access.forbidden: [front/*]\n")
    node = start(args=["--params-file", file], ready=not is_slip)
    assert "does not match this node" in refusal(node) if is_slip else node.ask()["text"] == "All clear."


def test_a_configured_camera_follows_remapping(start, robot, model):
    robot.publish("image", raw(solid(GREEN)))
    robot.publish("rear/image_raw", raw(solid(BLUE)))
    start({"cameras": ["image"]}, args=["-r", "image:=rear/image_raw"]).look()
    assert model.requests[-1].colours == [BLUE]


def test_the_prompt_and_its_photos_reach_the_model(start, camera, model, tmp_path):
    (photo := tmp_path / "charging dock.jpg").write_bytes(file_of(solid(GREEN), "JPEG"))
    answer = start({"prompt.system": "You are a forklift.", "prompt.images": [str(photo)]}).ask()
    (request,) = model.requests
    assert request.body["messages"][0] == {"role": "system", "content": "You are a forklift."}
    assert (request.roles, request.colours) == (["system", "user"], [GREEN, RED])
    assert "charging dock" in request.text
    assert [seen["camera"] for seen in answer["evidence"]] == [camera.topic]
