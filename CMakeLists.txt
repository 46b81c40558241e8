# Stock colcon cannot build a Cargo package, so this calls cargo and installs what it makes.
cmake_minimum_required(VERSION 3.16)
project(lookout NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
  message(FATAL_ERROR "cargo was not found. Install Rust with rustup.")
endif()

if(DEFINED ENV{CARGO_TARGET_DIR})
  get_filename_component(target "$ENV{CARGO_TARGET_DIR}" ABSOLUTE)
else()
  set(target "${CMAKE_CURRENT_BINARY_DIR}/target")
endif()

set(LOOKOUT_FEATURES "" CACHE STRING "Cargo features to add, such as siglip")
add_custom_target(executables ALL
  COMMAND "${CARGO}" build --release --locked --bins "--features=${LOOKOUT_FEATURES}" --target-dir "${target}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# `ros2 run` and `ros2 launch` look in lib/lookout; the shell looks in bin.
install(PROGRAMS "${target}/release/lookout_node" "${target}/release/lookout" DESTINATION lib/lookout)
install(PROGRAMS "${target}/release/lookout" DESTINATION bin)
install(DIRECTORY config launch DESTINATION share/lookout PATTERN __pycache__ EXCLUDE)

# colcon does not look for packages inside a package, so the action's type is built and installed
# from here, with the paths that its libraries and its Python module need.
include(ExternalProject)
set(interfaces "${CMAKE_CURRENT_BINARY_DIR}/interfaces")
ExternalProject_Add(lookout_interfaces
  SOURCE_DIR "${CMAKE_CURRENT_SOURCE_DIR}/interfaces"
  BINARY_DIR "${interfaces}"
  CMAKE_ARGS -Wno-dev -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release "-DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX}"
  BUILD_ALWAYS ON
  INSTALL_COMMAND "")
install(SCRIPT "${interfaces}/cmake_install.cmake")

ament_get_python_install_dir(python_modules)
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/interfaces.dsv"
  "prepend-non-duplicate;LD_LIBRARY_PATH;lib\nprepend-non-duplicate;PYTHONPATH;${python_modules}\n")
ament_environment_hooks("${CMAKE_CURRENT_BINARY_DIR}/interfaces.dsv")

# A package that depends on lookout gets the action's type with `find_package(lookout)`.
ament_export_dependencies(lookout_interfaces)
ament_package()
