# Stock colcon cannot build a Cargo package, so this calls cargo and installs what it makes.
cmake_minimum_required(VERSION 3.16)
project(lookout NONE)

find_package(ament_cmake REQUIRED)
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
  message(FATAL_ERROR "cargo was not found. Install Rust with rustup.")
endif()

if(DEFINED ENV{CARGO_TARGET_DIR})
  get_filename_component(target "$ENV{CARGO_TARGET_DIR}" ABSOLUTE)
else()
  set(target "${CMAKE_CURRENT_BINARY_DIR}/target")
endif()

add_custom_target(executables ALL
  COMMAND "${CARGO}" build --release --locked --bins --target-dir "${target}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# `ros2 run` and `ros2 launch` look in lib/lookout; the shell looks in bin.
install(PROGRAMS "${target}/release/lookout_node" "${target}/release/lookout" DESTINATION lib/lookout)
install(PROGRAMS "${target}/release/lookout" DESTINATION bin)
install(DIRECTORY config launch DESTINATION share/lookout PATTERN __pycache__ EXCLUDE)

ament_package()
