add_executable(meshwright_cli)
meshwright_configure(meshwright_cli)
meshwright_add_folders(meshwright_cli .)
target_include_directories(meshwright_cli PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(meshwright_cli PRIVATE meshwright::planning)
set_target_properties(meshwright_cli PROPERTIES
  OUTPUT_NAME meshwright RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
# No test of a sanitised build runs the command.
set_target_properties(meshwright_cli PROPERTIES EXCLUDE_FROM_ALL ${MESHWRIGHT_SANITIZE})
