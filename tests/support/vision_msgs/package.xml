<?xml version="1.0"?>
<package format="3">
  <name>vision_msgs</name>
  <version>0.0.1</version>
  <description>The messages in which object detectors send their boxes, for the tests</description>
  <maintainer email="maintainers@example.org">The lookout maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
