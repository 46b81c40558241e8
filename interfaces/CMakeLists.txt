cmake_minimum_required(VERSION 3.16)
project(lookout_interfaces)

foreach(dependency ament_cmake builtin_interfaces rosidl_default_generators std_msgs)
  find_package(${dependency} REQUIRED)
endforeach()

rosidl_generate_interfaces(${PROJECT_NAME} action/Ask.action msg/Evidence.msg
  DEPENDENCIES builtin_interfaces std_msgs)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
