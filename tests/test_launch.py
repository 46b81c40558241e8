"""The launch file, included as a robot's own bring-up would include it. It needs ROS's launch and launch_ros."""

import os
import sys
import textwrap

import pytest
from support import BUILD, ROOT, wait_for
from support.pictures import BLUE, raw, solid

pytest.importorskip("launch_ros", reason="needs ROS's launch_ros")

PARENT = """
from launch import LaunchDescription, LaunchService
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import PushRosNamespace, SetParameter, SetRemap

lookout = IncludeLaunchDescription({file!r}, launch_arguments={arguments!r})
service = LaunchService()
service.include_launch_description(LaunchDescription([{actions}]))
service.run()
"""


@pytest.fixture
def include(start, robot, model, tmp_path):
    """Starts a parent launch file with these actions, of which `lookout` is the include."""
    prefix = tmp_path / "prefix"
    for folder in ("share/ament_index/resource_index/packages", "lib/lookout"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "share/ament_index/resource_index/packages/lookout").touch()
    (prefix / "lib/lookout/lookout_node").symlink_to(BUILD / "lookout_node")

    def include(actions, **given):
        arguments = list({"base_url": model.url, "model": "scripted", **given}.items())
        file = str(ROOT / "launch/lookout.launch.py")
        parent = PARENT.format(file=file, arguments=arguments, actions=textwrap.dedent(actions))
        env = {"AMENT_PREFIX_PATH": f"{prefix}:{os.environ['AMENT_PREFIX_PATH']}"}
        return start(command=[sys.executable, "-c", parent], env=env)

    return include


def test_it_takes_the_parents_namespace_parameters_and_remappings(include, robot, model):
    robot.publish("driver/picture", raw(solid(BLUE)))
    node = include(
        f"""GroupAction([
            PushRosNamespace({robot.namespace!r}),
            SetParameter("use_sim_time", True),
            SetRemap("~/response", "replies"),
            lookout,
        ])"""
    )
    assert node.ask()["type"] == "answer" and model.requests[-1].colours == [BLUE]
    assert robot.node.count_publishers("replies") == 1
    subscriptions = lambda: dict(robot.node.get_subscriber_names_and_types_by_node("lookout", robot.namespace))  # noqa: E731
    wait_for(lambda: "/clock" in subscriptions(), "the node to use simulated time")


@pytest.mark.parametrize("passes_it_on", [False, True])
def test_a_namespace_that_the_parent_has_pushed_is_not_added_again(include, robot, camera, passes_it_on):
    name = robot.namespace.strip("/")
    node = include(
        f"""DeclareLaunchArgument("namespace", default_value={name!r}),
        GroupAction([PushRosNamespace(LaunchConfiguration("namespace")), lookout])""",
        **({"namespace": name} if passes_it_on else {}),
    )
    assert node.ask()["type"] == "answer"
