cmake_minimum_required(VERSION 3.16)
project(ffmpeg_image_transport_msgs)

foreach(dependency ament_cmake rosidl_default_generators std_msgs)
  find_package(${dependency} REQUIRED)
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME} msg/FFMPEGPacket.msg DEPENDENCIES std_msgs)
ament_package()
