<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS with room for raw camera frames. Its default shared-memory segment is 512 kB, so most
  of a large best-effort frame is overwritten before it is read. Start the camera's driver and
  lookout with FASTRTPS_DEFAULT_PROFILES_FILE set to this file. See docs/cameras.md.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>134217728</segment_size>
      <maxMessageSize>33554432</maxMessageSize>
    </transport_descriptor>
    <!-- This reaches the network, whatever ROS_AUTOMATIC_DISCOVERY_RANGE says. -->
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_frames" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>network</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
