"""The node as a citizen of the ROS graph: its parameters, its name, its logs and its subscriptions."""

import pytest
from rcl_interfaces import srv
from rcl_interfaces.msg import ParameterEvent
from rclpy.parameter import Parameter
from std_msgs.msg import Int64
from support import schemas, wait_for
from support.model import Reply, calling
from support.pictures import RED, compressed, file_of, solid


def request(robot, service, name, **fields):
    client = robot.node.create_client(service, f"lookout/{name}")
    assert client.wait_for_service(30)
    return wait_for(client.call_async(service.Request(**fields)).result, "the service")


def parameters(values):
    return [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]


def test_parameters_are_listed_read_and_described(robot, start):
    start({"image.max_side": 640.0})
    names = ["image.max_side", "history.seconds", "cameras", "llm.temperature", "absent"]
    side, seconds, *_ = request(robot, srv.GetParameters, "get_parameters", names=names).values
    assert (side.integer_value, seconds.double_value) == (640, 60.0)
    assert list(request(robot, srv.GetParameterTypes, "get_parameter_types", names=names).types) == [2, 3, 9, 0, 0]
    listed = request(robot, srv.ListParameters, "list_parameters", prefixes=["image"]).result
    assert listed.names == ["image.format", "image.ignore_stamps", "image.max_side", "image.turns"]
    assert listed.prefixes == ["image"]

    everything = request(robot, srv.ListParameters, "list_parameters").result.names
    descriptors = request(robot, srv.DescribeParameters, "describe_parameters", names=everything).descriptors
    writable = {descriptor.name for descriptor in descriptors if not descriptor.read_only}
    assert {"llm.model", "llm.temperature", "prompt.system", "image.max_side"} <= writable
    fixed = {"llm.provider", "llm.base_url", "llm.api_key_env", "prompt.images", "access.forbidden", "web.port"}
    assert fixed <= set(everything) - writable


@pytest.mark.parametrize("provider", ["openai-compatible", "openai", "gemini", "ollama", "bedrock"])
def test_a_change_reaches_the_next_request_and_a_wrong_one_is_refused(robot, node, model):
    events = robot.listen("/parameter_events", ParameterEvent)
    node.listen_to_evidence()
    changes = {"prompt.system": "You are a crane.", "llm.temperature": 0.25, "image.max_side": 32, "llm.model": "other"}
    wrong = {"image.max_side": None, "llm.max_tokens": -1, "llm.base_url": "http://127.0.0.1:9"}
    results = request(robot, srv.SetParameters, "set_parameters", parameters=parameters(changes) + parameters(wrong))
    assert [result.successful for result in results.results] == [True] * 4 + [False] * 3
    assert "a whole number from 0" in results.results[5].reason
    assert "read-only" in results.results[6].reason
    both = parameters({"image.max_side": 16, "web.port": 1})
    assert not request(
        robot, srv.SetParametersAtomically, "set_parameters_atomically", parameters=both
    ).result.successful

    (picture,) = node.look()
    sent = model.requests[-1]
    assert (picture.shape, "You are a crane." in sent.text, "other" in sent.path + sent.text) == (
        (24, 32, 3),
        True,
        True,
    )
    assert "'temperature': 0.25" in str(sent.body)
    schemas.validate(model.provider, sent.body)
    wait_for(lambda: len([event for event in events if event.node == node.name]) == 4, "the parameter events")


def test_a_client_that_cannot_be_answered_does_not_stop_the_services(robot, node):
    for _ in range(10):
        client = robot.node.create_client(srv.GetParameters, "lookout/get_parameters")
        assert client.wait_for_service(30)
        with node.paused():
            client.call_async(srv.GetParameters.Request(names=["cameras"]))
            robot.node.destroy_client(client)
    assert len(request(robot, srv.GetParameters, "get_parameters", names=["cameras"]).values) == 1


def test_a_renamed_node_is_one_node_with_no_helper_topics(robot, camera, start, model):
    robot.node.create_publisher(Int64, "silent", 1)
    rules = [f"~/{name}:=lookout/{name}" for name in ("query", "cancel", "events", "response", "status")]
    node = start(args=[word for rule in ["__node:=eyes", *rules] for word in ("-r", rule)])
    wait_for(lambda: "silent" in node.call("list_topics", containing=robot.topic("silent")), "the topic")
    model.script(calling(("read_topic", {"topic": "silent"})), Reply("Silent."))
    node.send("What is on it?")
    wait_for(lambda: robot.node.count_subscribers("silent"), "the read")
    nodes = [name for name, namespace in robot.node.get_node_names_and_namespaces() if namespace == robot.namespace]
    assert sorted(nodes) == ["eyes", "rig"]
    assert not [name for name, _ in robot.node.get_topic_names_and_types() if "_lookout_" in name]


def test_it_starts_where_the_log_folder_cannot_be_made(start, camera):
    assert start(env={"ROS_LOG_DIR": "/proc/absent/log"}).ask()["text"] == "All clear."


@pytest.mark.parametrize(("args", "lifespans"), [([], [10]), (["--disable-rosout-logs"], [])])
def test_rosout_is_as_rcl_makes_it(robot, start, args, lifespans):
    start(args=args)

    def own(topic):
        return [
            each
            for each in robot.node.get_publishers_info_by_topic(topic)
            if each.node_name == "lookout" and each.node_namespace == robot.namespace
        ]

    wait_for(lambda: own("/diagnostics"), "the node's publishers")
    assert [each.qos_profile.lifespan.nanoseconds / 1e9 for each in own("/rosout")] == lifespans


def test_a_pause_tries_only_transports_that_can_work_and_then_lets_them_go(node, robot, camera):
    others = [
        robot.publish(f"front/image_raw/{transport}", compressed(file_of(solid(RED)), "png"))
        for transport in ("compressed", "compressedDepth")
    ]
    for sensor in (camera, *others):
        sensor.freeze()
    wait_for(others[0].publisher.get_subscription_count, "the compressed topic to be tried")
    node.wait_for_seconds(3)
    assert "compressedDepth" not in node.console
    camera.start()
    wait_for(lambda: not any(sensor.publisher.get_subscription_count() for sensor in others), "the silent topics to go")
