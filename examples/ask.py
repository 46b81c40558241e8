"""Asks lookout a yes-or-no question through its action."""

import json

import rclpy
from lookout_interfaces.action import Ask
from rclpy.action import ActionClient

rclpy.init()
node = rclpy.create_node("mission")
client = ActionClient(node, Ask, "lookout/ask")
client.wait_for_server()
sent = client.send_goal_async(Ask.Goal(text="Is the door open?", schema='{"type": "boolean"}', timeout_s=30.0))
rclpy.spin_until_future_complete(node, sent)
rclpy.spin_until_future_complete(node, ended := sent.result().get_result_async())
result = ended.result().result
print(f"cannot tell: {result.error_msg}" if result.error_code else json.loads(result.json))
