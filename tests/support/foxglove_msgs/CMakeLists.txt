cmake_minimum_required(VERSION 3.16)
project(foxglove_msgs)

foreach(dependency ament_cmake rosidl_default_generators builtin_interfaces)
  find_package(${dependency} REQUIRED)
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME} msg/CompressedVideo.msg DEPENDENCIES builtin_interfaces)
ament_package()
