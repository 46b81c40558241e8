cmake_minimum_required(VERSION 3.16)
project(door_mission)

find_package(ament_cmake REQUIRED)
# A C++ node can then link to ${lookout_interfaces_TARGETS}.
find_package(lookout REQUIRED)

install(PROGRAMS enter_room.py DESTINATION lib/door_mission RENAME enter_room)

ament_package()
