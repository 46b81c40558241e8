<?xml version="1.0"?>
<package format="3">
  <name>door_mission</name>
  <version>0.3.0</version>
  <description>A behaviour tree that asks lookout before it enters a room</description>
  <maintainer email="maintainers@example.org">The lookout maintainers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>

  <!-- It brings lookout_interfaces, the action's type. -->
  <depend>lookout</depend>

  <exec_depend>py_trees</exec_depend>
  <exec_depend>rclpy</exec_depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
