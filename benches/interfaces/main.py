"""Times every tool through every interface, with an instant model. `scripts/bench-interfaces` runs it."""

import argparse
import contextlib
import functools
import multiprocessing
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import doors
import rclpy
from doors import Door, Job
from scene import SIZES, Scene
from support import BUILD, wait_for
from support.bag import BagCommand
from support.model import Model, Reply, Request, calling
from support.node import Node, free_port, stop
from support.robot import Robot

import journal

DIAL = {"pivot_x": 500, "pivot_y": 600, "tip_x": 500, "tip_y": 300}
DIAL |= {"low_x": 400, "low_y": 300, "low_value": 2, "high_x": 600, "high_y": 300, "high_value": 4}
JOBS = [
    Job(None),
    Job("get_image"),
    Job("zoom", {"left": 250, "top": 250, "right": 750, "bottom": 750}),
    Job("look_back", {"seconds": 5}),
    Job("find"),
    Job("measure_distance", {"x": 500, "y": 500}),
    Job("point_at", {"label": "box", "x": 500, "y": 500}),
    Job("read_dial", DIAL),
    Job("list_topics", {"containing": "switch1"}),
    Job("read_topic", {"topic": "joint_states"}),
    Job("get_pose"),
    Job("get_scan"),
    Job("get_map"),
    Job("read_journal"),
    Job("watch", {"condition": "a person"}),
]
# DDS discovery can take seconds, and is the same for every tool.
SLOW_DOOR = "Command, DDS"


def script(model: Model, job: Job) -> None:
    """Has the model call the job's tool in each question, and then answer."""

    def reply(request: Request) -> Reply:
        model.requests.clear()
        is_first_step = request.roles[-1] == "user" and "tool" not in request.roles
        has_tools = "tools" in request.body
        return calling((job.tool, job.arguments)) if job.tool and has_tools and is_first_step else Reply("Done.")

    model.script(reply)


def milliseconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return (time.monotonic() - started) * 1000


def time_door(node: Node, door: Door, job: Job, runs: int) -> tuple[list[float], list[float]]:
    """For each run, the node's own time for the job, and the time that the door has added."""
    own, added = [], []
    for _ in range(runs):
        node.events.clear()
        whole = milliseconds(lambda: door(job))
        ending = wait_for(lambda: [event for event in node.events if "timings" in event], "the ending")[-1]
        failed = [event for event in node.events if event["type"] == "error" or event.get("is_error")]
        assert not failed, failed
        timings = ending["timings"]
        own.append(timings["tools_ms"] if job.tool else timings["total_ms"] - timings["model_ms"])
        added.append(whole - timings["total_ms"])
        if job.tool == "watch":
            node.command("watch", "--cancel", wait_for(lambda: node.status["watches"], "the watch")[0]["id"])
            wait_for(lambda: not node.status["watches"], "the watch to end")
    return own, added


def open_doors(node: Node, folder: Path, cleanup: contextlib.ExitStack) -> dict[str, Door]:
    link = node.link
    elsewhere = {**node.env, "ROS_HOME": str(folder / "elsewhere")}
    words = [BUILD / "lookout", "--node", node.name, "mcp"]
    server = subprocess.Popen(words, env=node.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1 << 20)
    cleanup.callback(stop, server)
    return {
        "Topic": doors.topic(node),
        "Action": doors.action(node),
        "Page": doors.page(node, link),
        "MCP, stdio": doors.mcp_over_stdio(server),
        "MCP, HTTP": doors.mcp_over_http(link),
        "Command": doors.command(node.name, node.env),
        "Command, link": doors.command(link, elsewhere),
        SLOW_DOOR: doors.command(node.name, elsewhere),
    }


def time_live(scene: Scene, model: Model, folder: Path, options: argparse.Namespace) -> tuple[Path, str]:
    """Prints the table. Returns the node's journal, and the id of a plain question in it."""
    with contextlib.ExitStack() as cleanup:
        robot = cleanup.enter_context(contextlib.closing(Robot()))
        sensors = multiprocessing.get_context("spawn").Process(target=scene.publish, args=[robot.namespace])
        sensors.start()
        cleanup.callback(sensors.kill)
        node = Node(robot, model, folder / "robot", {"web.port": free_port(), "memory.max_mb": 100})
        cleanup.callback(stop, node.process)
        node.ready().wait_for_distance(500, 500)
        node.wait_for_seconds(6)
        all_doors = {
            name: door for name, door in open_doors(node, folder, cleanup).items() if name not in options.without
        }

        print(f"| Tool | In the node | {' | '.join(all_doors)} |\n{'|---' * (len(all_doors) + 2)}|")
        slowest = dict.fromkeys(all_doors, 0.0)
        for job in options.jobs:
            script(model, job)
            own_times, cells = [], []
            for name, door in all_doors.items():
                if name == SLOW_DOOR and job.tool:
                    cells.append("")
                    continue
                if name.startswith("MCP"):
                    # A question comes with a picture to zoom or measure in, but an assistant has to get one.
                    time_door(node, door, Job("get_image"), 1)
                own, added = time_door(node, door, job, 1 if job.tool == "watch" else options.runs)
                own_times += own
                cells.append(f"{statistics.median(added):.0f}")
                slowest[name] = max(slowest[name], *added)
            print(f"| {job.tool or 'A question'} | {statistics.median(own_times):.1f} | {' | '.join(cells)} |")
        print(f"| The slowest run | | {' | '.join(f'{most:.0f}' for most in slowest.values())} |")
        script(model, Job(None))
        question = node.ask()["id"]
    return node.journal_files()[0], question


def time_bag(scene: Scene, model: Model, folder: Path, options: argparse.Namespace) -> None:
    bag, command = folder / "scene.mcap", BagCommand(model, folder / "laptop")
    scene.record(bag)
    cells = []
    for job in options.jobs:
        if job.tool not in ("read_journal", "watch"):
            script(model, job)
            ask = functools.partial(command.ask, bag)
            assert ask()["type"] == "answer"
            cells.append(f"{job.tool or 'a question'} {statistics.median(milliseconds(ask) for _ in range(3)):.0f}")
    print(f"The whole of `ask --bag`: {', '.join(cells)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", help="only these tools, besides a plain question")
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--size", choices=[size.name for size in SIZES])
    parser.add_argument("--without", action="append", default=[], metavar="INTERFACE")
    options = parser.parse_args()
    options.jobs = [job for job in JOBS if not options.tools or job.tool in [None, *options.tools]]

    rclpy.init()
    model = Model()
    for size in SIZES:
        if options.size in (None, size.name):
            print(f"\n{size}\nMedian milliseconds in the node, and those that each interface adds:\n")
            with tempfile.TemporaryDirectory() as name:
                scene, folder = Scene(size), Path(name)
                source, question = time_live(scene, model, folder, options)
                time_bag(scene, model, folder, options)
                journal.report(source, question, size, folder)
    model.stop()
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
