"""Starts the lookout node."""

import re
from difflib import get_close_matches
from pathlib import Path

from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription

DEFAULT_PARAMETERS = Path(__file__).parent.parent / "config" / "lookout.yaml"
# Arguments that set a parameter, with its type. One that is left empty leaves the file's value alone.
OVERRIDES = {
    "use_sim_time": ("use_sim_time", bool),
    "provider": ("llm.provider", str),
    "base_url": ("llm.base_url", str),
    "model": ("llm.model", str),
    "web_port": ("web.port", int),
}


def has_access_rules(file: Path) -> bool:
    return re.search(rb"\b(forbidden|readable)\s*:", file.read_bytes()) is not None


def refuse_misspelt_file(given: dict[str, str]) -> None:
    """Launch ignores an argument that it does not know, which would start the node without its access rules."""
    for name in get_close_matches("params_file", given.keys() - {"params_file"}, cutoff=0.8):
        file = Path(given[name]).expanduser()
        if given["params_file"] == str(DEFAULT_PARAMETERS) and file.is_file() and has_access_rules(file):
            raise RuntimeError(f"lookout has no argument {name}; did you mean params_file?")


def namespace_to_add(given: dict[str, str]) -> str | None:
    """A parent in Nav2's style pushes its own `namespace` argument, which we inherit too. It must apply only once."""
    namespace, pushed = given["namespace"], given.get("ros_namespace") or ""
    is_pushed = not namespace.startswith("/") and f"/{namespace.rstrip('/')}/" in f"/{pushed}/"
    return None if is_pushed else namespace or None


def node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    refuse_misspelt_file(given)
    # launch_ros would only warn of a missing file, and start the node without its access rules.
    file = Path(given["params_file"]).expanduser().resolve(strict=True)
    overrides = {
        name: ParameterValue(LaunchConfiguration(argument), value_type=kind)
        for argument, (name, kind) in OVERRIDES.items()
        if given[argument]
    }
    return [
        Node(
            package="lookout",
            executable="lookout_node",
            namespace=namespace_to_add(given),
            parameters=[str(file), overrides] if overrides else [str(file)],
            output="screen",
        )
    ]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument("params_file", default_value=str(DEFAULT_PARAMETERS), description="The parameter file"),
        DeclareLaunchArgument("namespace", default_value="", description="The robot's namespace"),
        *(
            DeclareLaunchArgument(argument, default_value="", description=f"Sets {name}")
            for argument, (name, _) in OVERRIDES.items()
        ),
    ]
    # The group keeps our defaults from files that are included later, and have arguments of the same names.
    return LaunchDescription([GroupAction([*arguments, OpaqueFunction(function=node)])])
