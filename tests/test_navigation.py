"""get_pose, get_scan and get_map."""

import json
import math

import numpy as np
import pytest
from geometry_msgs.msg import Quaternion
from map_msgs.msg import OccupancyGridUpdate
from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from support import wait_for
from support.model import Reply, calling
from support.robot import qos, transform
from tf2_msgs.msg import TFMessage


def scan(frame="laser", **ranges):
    """A beam for each degree from the scanner's x axis; `at90=2` puts a reading at 90 degrees."""
    beams = [float(ranges.get(f"at{degree}", math.inf)) for degree in range(360)]
    header = Header(frame_id=frame)
    return LaserScan(header=header, angle_increment=math.radians(1), range_min=0.1, range_max=10.0, ranges=beams)


def ranges(result):
    return {side: found["range_m"] if isinstance(found, dict) else found for side, found in result["nearest"].items()}


def centre_of(picture, colour):
    return np.argwhere((picture == colour).all(2)).mean(0)


def test_the_pose_follows_a_jump_back_and_goes_stale_with_a_stopped_clock(robot, start):
    robot.publish("/clock", Clock())
    robot.latch("tf_static", transform("map", "odom", x=10, yaw=math.pi / 2), transform("base_link", "mast", z=2))
    tf = robot.publish("tf", transform("odom", "base_link", x=1, yaw=0.5, second=900))
    node = start({"use_sim_time": True})

    def pose(condition=bool, **arguments):
        return node.wait_for_result("get_pose", condition, {"cameras": []}, **arguments)

    pose(frame="mast", reference="map")
    result = pose()
    assert (result["position_m"], result["yaw_deg"], "stale" in result) == ({"x": 10, "y": 1, "z": 0}, 118.6, False)
    assert pose(frame="mast", reference="base_link")["age_s"] == "static"
    assert "its frames are: base_link, map, mast, odom" in node.call("get_pose", {"cameras": []}, frame="arm")

    tf.show(transform("odom", "base_link", x=3, second=1))
    pose(lambda result: result["position_m"]["y"] == 3)
    tf.freeze()
    assert pose(lambda result: "stale" in result)["age_s"] >= 2


@pytest.mark.parametrize(
    ("mount", "expected"),
    [
        ({"x": 0.2}, {"ahead": 1.2, "left": 2.01, "behind": "none seen", "right": 3.007}),
        ({"yaw": math.pi}, {"ahead": "none seen", "left": 3, "behind": 1, "right": 2}),
        ({"rotation": Quaternion(x=1.0, w=0.0)}, {"ahead": 1, "left": 3, "behind": "none seen", "right": 2}),
    ],
    ids=["forward", "backward", "upside down"],
)
def test_the_scan_is_in_the_robots_frame_and_invalid_ranges_are_no_obstacles(node, robot, mount, expected):
    invalid = {"at1": 0, "at2": math.nan, "at4": 0.05, "at180": 10, "at181": 11, "at182": -1}
    robot.latch("tf_static", transform("base_link", "laser", **mount))
    robot.publish("tf", transform("odom", "base_link"))
    robot.publish("scan", scan(at0=1, at90=2, at270=3, **invalid), reliable=False)
    assert ranges(node.wait_for_result("get_scan", lambda result: result["frame"] == "base_link")) == expected


def test_a_scanner_that_tf_does_not_place_gives_none_of_the_robots_sides(node, robot, model):
    robot.publish("tf", transform("odom", "base_link"))
    robot.publish("scan", scan(at0=2, at180=1))
    node.wait_for_tool("get_pose")
    result = node.wait_for_result("get_scan")
    assert 'TF has no frame "laser"' in result["robot_sides"]
    assert (ranges(result)["scanner_front"], ranges(result)["scanner_back"]) == (2, 1)
    assert "ahead" not in json.dumps(result)
    assert "the scanner facing up" in model.requests[-1].text


def test_a_scan_waits_for_a_mount_that_is_on_its_way(node, robot, model):
    scanner = robot.publish("scan", scan(at0=2, at180=1))
    scanner.freeze()
    node.wait_for_tool("get_scan")
    model.script(calling(("get_scan", {})), Reply("Done."))
    id = node.send("What is ahead?")
    wait_for(scanner.publisher.get_subscription_count, "the read to begin")

    mounts = robot.node.create_publisher(TFMessage, "tf_static", qos(1, latched=True))
    wait_for(mounts.get_subscription_count, "the node to follow TF")
    scanner.start()
    wait_for(lambda: not scanner.publisher.get_subscription_count(), "the scan to be taken")
    scanner.wait_for_frames(10)
    mounts.publish(transform("base_link", "laser", yaw=math.pi))

    node.ending(id)
    result = json.loads(node.events_of(id, "tool_result")[0]["text"])
    assert (ranges(result)["ahead"], ranges(result)["behind"]) == (1, 2)
    assert result["age_s"] >= 0.3


def test_a_wall_beside_the_path_is_not_straight_ahead(node, robot):
    robot.publish("scan", scan("base_link", at40=1, at3=4))
    node.wait_for_tool("get_scan")
    result = node.call("get_scan")
    assert (ranges(result)["ahead"], result["obstacle_straight_ahead_m"]) == (1, 3.995)


def test_the_scan_is_drawn_facing_up_and_a_blind_side_is_not_called_free(node, robot, model):
    robot.publish("scan", scan(at80=2, **{f"at{degree}": math.nan for degree in range(130, 230)}))
    node.wait_for_tool("get_scan")
    result = node.call("get_scan")
    assert "there is no TF" in result["robot_sides"]
    assert ranges(result)["scanner_back"].startswith("unknown")
    picture = model.requests[-1].pictures[-1]
    up, left = centre_of(picture, (0, 90, 230)) - centre_of(picture, (230, 30, 30))
    assert math.degrees(math.atan2(left, up)) == pytest.approx(80, abs=1)


def test_a_rotated_map_origin_is_honoured(node, robot, model):
    cells = np.zeros((40, 100), np.int8)
    cells[20, 79], cells[20, 45], cells[:, 0] = 100, 30, -1
    grid = OccupancyGrid(header=Header(frame_id="map"), data=cells.ravel().tolist())
    grid.info.resolution, grid.info.width, grid.info.height = 0.1, 100, 40
    grid.info.origin.position.x = 5.0
    grid.info.origin.orientation = Quaternion(z=math.sqrt(0.5), w=math.sqrt(0.5))
    robot.latch("map", grid)
    node.wait_for_tool("get_map")
    assert "unknown, and not drawn" in node.call("get_map")["robot"]

    robot.publish("tf", transform("map", "base_link", x=2.95, y=4))
    node.wait_for_tool("get_pose")
    assert ranges(node.call("get_map")) == {
        "ahead": "none seen",
        "left": 3.95,
        "behind": "none seen",
        "right": "none seen",
    }
    picture = model.requests[-1].pictures[-1]
    up, left = centre_of(picture, (0, 90, 230)) - centre_of(picture, (230, 30, 30))
    assert (up, left) == pytest.approx((3.95 * 768 / 10.6, 0), abs=3)


def test_a_malformed_map_is_an_error(node, robot):
    grid = OccupancyGrid(data=[0] * 10)
    grid.info.resolution, grid.info.width, grid.info.height = 0.1, 100_000, 100_000
    robot.latch("map", grid)
    node.wait_for_tool("get_map")
    assert "malformed: 10 cells for 100000x100000" in node.call("get_map")


def test_a_localiser_that_repeats_an_old_stamp_makes_the_pose_stale(node, robot):
    robot.publish("tf", transform("map", "odom", second=1))
    odometry = [transform("odom", "base_link", x=step, second=1) for step in range(900)]
    for step, message in enumerate(odometry):
        message.transforms[0].header.stamp.nanosec = step * 1_000_000
    publisher = robot.publish("tf", odometry[0])
    node.wait_for_result("get_pose", reference="map")
    publisher.show(*odometry)
    result = node.wait_for_result("get_pose", lambda result: "stale" in result)
    assert result["position_m"]["x"] == 0
    assert "stale" not in node.call("get_pose", reference="odom")


def test_only_this_robots_published_scans_are_defaults(node, robot):
    robot.node.create_subscription(LaserScan, "scan", lambda _: None, 1)
    robot.publish(f"{robot.namespace}_neighbour", scan(at0=1))
    wait_for(lambda: "neighbour" in node.call("list_topics", containing=robot.namespace), "the other robot's scan")
    assert not node.offers("get_scan")
    own = robot.publish("front/scan", scan(at0=2))
    node.wait_for_tool("get_scan")
    assert node.call("get_scan")["topic"] == own.topic


def test_a_box_that_touches_the_scanner_is_an_obstacle(node, robot):
    robot.publish("scan", scan("base_link", **{f"at{degree % 360}": -math.inf for degree in range(-20, 20)}))
    result = node.wait_for_result("get_scan")
    assert result["nearest"]["ahead"]["range_m"] == 0.1
    assert result["obstacle_straight_ahead_m"] <= 0.1


def costmap(wall):
    """A row of costs ahead of the robot: inflation, the inscribed radius, and a lethal cell `wall` cells away."""
    cells = np.zeros((11, 50), np.int8)
    cells[5, wall - 8 : wall + 1] = [70, 75, 80, 85, 90, 98, 99, 99, 100]
    grid = OccupancyGrid(header=Header(frame_id="map"), data=cells.ravel().tolist())
    grid.info.resolution, grid.info.width, grid.info.height = 0.1, 50, 11
    return grid


@pytest.fixture
def nav2(robot):
    """The publishers of a costmap, with the start-up grid latched."""
    robot.publish("tf", transform("map", "base_link", x=0.05, y=0.55))
    grids, updates = (
        robot.node.create_publisher(kind, f"global_costmap/{name}", qos(1, latched=True))
        for kind, name in [(OccupancyGrid, "costmap"), (OccupancyGridUpdate, "costmap_updates")]
    )
    grids.publish(costmap(40))
    return grids, updates


def test_only_lethal_cells_of_a_costmap_are_obstacles(node, nav2):
    assert node.wait_for_result("get_map", lambda result: "nearest" in result)["obstacle_straight_ahead_m"] == 4


def test_a_costmap_that_is_sent_only_while_subscribed_to_is_current(node, robot, nav2):
    grids, _ = nav2
    node.wait_for_tool("get_map")
    node.wait_for_tool("get_pose")
    robot.node.create_timer(1, lambda: grids.get_subscription_count() and grids.publish(costmap(20)))
    result = node.call("get_map")
    assert (result["obstacle_straight_ahead_m"], "stale" in result) == (2, False)
    wait_for(lambda: not grids.get_subscription_count(), "the costmap to be let go")


def test_a_costmap_that_is_sent_as_updates_is_current(node, robot, nav2):
    grids, updates = nav2
    wait_for(updates.get_subscription_count, "the updates to be followed")
    updates.publish(OccupancyGridUpdate(x=15, y=5, width=1, height=1, data=[100]))
    wait_for(grids.get_subscription_count, "the grid to be followed")
    robot.node.create_timer(0.5, lambda: updates.publish(OccupancyGridUpdate(width=1, height=1, data=[0])))
    result = node.wait_for_result("get_map", lambda result: "nearest" in result)
    assert (result["obstacle_straight_ahead_m"], "stale" in result) == (1.5, False)


def test_short_lived_frames_do_not_push_out_the_map(node, robot):
    tags = robot.node.create_publisher(TFMessage, "tf", 100)
    robot.publish("tf", transform("odom", "base_link", x=1))
    node.wait_for_result("get_pose")
    for batch in range(50):
        links = [transform("odom", f"tag{batch}_{number}").transforms[0] for number in range(100)]
        tags.publish(TFMessage(transforms=links))
    wait_for(lambda: node.status.get("limits"), "the cap to be stated")
    robot.publish("tf", transform("map", "odom", x=10))
    assert node.wait_for_result("get_pose", reference="map")["position_m"]["x"] == 11


def test_a_map_that_is_read_again_is_the_newest_of_a_publisher_that_is_still_there(robot, start):
    def frame_of_map():
        result = node.call("get_map", {"cameras": []})
        return result["frame"] if isinstance(result, dict) else result

    def grid(frame):
        message = OccupancyGrid(header=Header(frame_id=frame), data=[0] * 100)
        message.info.width, message.info.height, message.info.resolution = 10, 10, 0.1
        return message

    first = robot.node.create_publisher(OccupancyGrid, "map", qos(1, latched=True))
    first.publish(grid("ground_floor"))
    node = start()
    wait_for(lambda: frame_of_map() == "ground_floor", "the map")
    first.publish(grid("first_floor"))
    wait_for(lambda: frame_of_map() == "first_floor", "the newer map")

    # A map server that has taken over, and has loaded no map yet.
    robot.node.create_publisher(OccupancyGrid, "map", qos(1, latched=True))
    robot.node.destroy_publisher(first)
    wait_for(lambda: "is silent" in frame_of_map(), "the old map to be dropped")
