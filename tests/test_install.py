"""The main job from each way of installing lookout, outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from support import BUILD, ROOT
from support.model import Reply
from support.node import free_port
from support.pictures import RED

pytestmark = pytest.mark.heavy
# The checkout's build folder has lookout compiled with these, so using both saves compiling it again.
FEATURES = "siglip,check-switch"


def run(*command, cwd):
    env = {**os.environ, "CARGO_TARGET_DIR": str(BUILD.parent), "LOOKOUT_FEATURES": FEATURES}
    subprocess.run(command, cwd=cwd, env=env, check=True)


def unit_command(unit):
    """The command and the environment of the systemd unit in this file."""
    text = unit.read_text()
    (command,) = re.findall(r"^ExecStart=(.*)", text, re.M)
    env = dict(pair.split("=") for line in re.findall(r"^Environment=(.*)", text, re.M) for pair in line.split())
    return shlex.split(command.replace("$$", "$")), env | {"LOOKOUT_PARAMS_FILE": "params.yaml"}


def assert_answers(node, command):
    words = [command, "--node", node.name, "--wait", "30", "ask", "Is the way clear?"]
    assert subprocess.check_output(words, cwd=node.home, text=True) == "All clear.\n"
    assert node.model.requests[-1].colours == [RED]


@pytest.fixture(scope="module")
def install_space(tmp_path_factory):
    if not shutil.which("colcon"):
        pytest.skip("needs colcon")
    workspace = tmp_path_factory.mktemp("workspace")
    options = ["--event-handlers", "desktop_notification-", "--cmake-args", f"-DLOOKOUT_FEATURES={FEATURES}"]
    shutil.copytree(ROOT / "examples/door_mission", workspace / "src/door_mission")
    run("colcon", "build", "--paths", ROOT, "src/door_mission", *options, cwd=workspace)
    return workspace / "install"


def test_from_a_colcon_install_space(install_space, start, camera):
    prefix = install_space / "lookout"
    assert (prefix / "share/lookout/config/lookout.yaml").is_file()
    assert_answers(start(command=[prefix / "lib/lookout/lookout_node"]), prefix / "bin/lookout")


def test_the_install_space_has_the_action(install_space, robot, start, camera):
    def sourced(*words):
        return ["bash", "-c", f'source {install_space}/local_setup.bash && exec "$0" "$@"', *words]

    node = start(command=sourced(install_space / "lookout/lib/lookout/lookout_node"))
    assert str(install_space) in subprocess.check_output(
        sourced(sys.executable, "-c", "import lookout_interfaces as i; print(i.__file__)"), text=True
    )
    assert f"{install_space}/lookout/lib/liblookout_interfaces" in Path(f"/proc/{node.process.pid}/maps").read_text()
    remap = ["--ros-args", "-r", f"__ns:={robot.namespace}"]
    node.model.script(Reply("true"))
    assert subprocess.check_output(sourced(sys.executable, ROOT / "examples/ask.py", *remap), text=True) == "True\n"


def test_under_ros2_launch_in_a_namespace(install_space, robot, start, camera, model):
    if not shutil.which("ros2"):
        pytest.skip("needs the ros2 command")
    arguments = f"namespace:={robot.namespace} base_url:={model.url} model:=7 use_sim_time:=true"
    launch = f"source {install_space}/setup.bash && exec ros2 launch lookout lookout.launch.py {arguments}"
    assert_answers(start(command=["bash", "-c", launch]), install_space / "lookout/bin/lookout")
    assert model.requests[-1].body["model"] == "7"


def test_as_the_systemd_unit_starts_it(install_space, robot, start, camera):
    command, env = unit_command(install_space / "lookout/share/lookout/config/lookout@.service")
    env |= {"LOOKOUT_INSTALL": str(install_space), "LOOKOUT_NAMESPACE": robot.namespace}
    node = start({"web.port": free_port()}, command=command, env=env)
    assert_answers(node, install_space / "lookout/bin/lookout")
    assert "token=" in node.command("link").stdout and "token=" not in node.console
    node.process.terminate()
    assert node.process.wait(10) == 0


@pytest.mark.parametrize(
    ("reply", "branch"),
    [
        ("true", "entering the room"),
        ("false", "waiting outside"),
        ("I cannot tell", "calling the operator: cannot_tell"),
    ],
)
def test_a_mission_in_the_same_workspace_has_a_branch_for_each_outcome(install_space, robot, node, reply, branch):
    node.model.script(Reply(reply))
    mission = install_space / "door_mission/lib/door_mission/enter_room"
    line = (
        f"source {install_space}/local_setup.bash && {sys.executable} {mission} --ros-args -r __ns:={robot.namespace}"
    )
    assert branch in subprocess.check_output(["bash", "-c", line], text=True, timeout=60)


def test_from_the_debian_package(robot, start, camera, tmp_path):
    if not shutil.which("dpkg-deb"):
        pytest.skip("needs dpkg-deb")
    run(ROOT / "scripts/package", "--only", "deb", tmp_path, cwd=tmp_path)
    (package,) = tmp_path.glob("*.deb")
    run("dpkg-deb", "--extract", package, tmp_path / "root", cwd=tmp_path)
    distribution = os.environ["ROS_DISTRO"]
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert f"ros-{distribution}-launch-ros, " in depends and "libc6 (>= " in depends

    prefix = tmp_path / f"root/opt/ros/{distribution}"
    assert (prefix / "share/lookout/launch/lookout.launch.py").is_file()
    assert (tmp_path / "root/etc/lookout/lookout.env").read_text() == f"LOOKOUT_INSTALL=/opt/ros/{distribution}\n"
    # ROS's own packages provide this file, which sources every package in the prefix.
    (prefix / "setup.bash").write_text(f"export LD_LIBRARY_PATH={prefix}/lib:$LD_LIBRARY_PATH")
    command, env = unit_command(tmp_path / "root/usr/lib/systemd/system/lookout@.service")
    env |= {"LOOKOUT_INSTALL": str(prefix), "LOOKOUT_NAMESPACE": robot.namespace, "PATH": "/nowhere"}
    node = start(command=command, env=env)
    assert_answers(node, prefix / "bin/lookout")
    assert f"{prefix}/lib/liblookout_interfaces" in Path(f"/proc/{node.process.pid}/maps").read_text()


def test_from_the_command_in_one_file(start, camera, tmp_path):
    if not os.environ.get("LOOKOUT_TEST_CARGO_INSTALL"):
        pytest.skip("compiles lookout again: set LOOKOUT_TEST_CARGO_INSTALL=1")
    link = start({"web.port": free_port()}).link
    try:
        run(ROOT / "scripts/package", "--only", "command", tmp_path / "dist", cwd=tmp_path)
    finally:
        # That build has replaced the command that the other tests use.
        run("cargo", "build", "--release", "--features", FEATURES, cwd=ROOT)
    (command,) = (tmp_path / "dist").iterdir()
    words = [command, "--node", link, "ask", "Is the way clear?"]
    assert subprocess.check_output(words, env={}, text=True) == "All clear.\n"


@pytest.mark.parametrize("source", ["git", "crate"])
def test_from_cargo_install(source, start, camera, tmp_path):
    if not os.environ.get("LOOKOUT_TEST_CARGO_INSTALL"):
        pytest.skip("compiles lookout again: set LOOKOUT_TEST_CARGO_INSTALL=1")
    if source == "git":
        origin = ["--locked", "--git", ROOT.as_uri()]
    else:
        run("cargo", "package", "--workspace", "--locked", "--no-verify", "--allow-dirty", cwd=ROOT)
        for path in (BUILD.parent / "package").glob("lookout-*.crate"):
            with tarfile.open(path) as crate:
                crate.extractall(tmp_path / "crate")
        folders = {folder.name.rpartition("-")[0]: folder for folder in sorted((tmp_path / "crate").iterdir())}
        origin = ["--path", folders.pop("lookout")]
        # The other crates are in no registry, so their packages stand in for it.
        origin += [f"--config=patch.crates-io.{name}.path='{folder}'" for name, folder in folders.items()]
    run("cargo", "install", "--root", tmp_path, *origin, cwd=tmp_path)
    assert_answers(start(command=[tmp_path / "bin/lookout_node"]), tmp_path / "bin/lookout")
