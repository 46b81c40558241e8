cmake_minimum_required(VERSION 3.16)
project(vision_msgs)

foreach(dependency ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${dependency} REQUIRED)
endforeach()

file(GLOB messages RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
