# The settings that every target of ours shares.
function(meshwright_configure target)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:meshwright_dependencies>)
  target_compile_definitions(${target} PRIVATE MESHWRIGHT_VERSION="${PROJECT_VERSION}")
  # Results must not depend on where the compiler chooses to fuse a multiply with an add.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    -ffp-contract=off)
  # GCC 12 reports overlaps that cannot happen inside std::string.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MESHWRIGHT_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# Adds the sources in and below each folder to `target`, as one unit a folder.
function(meshwright_add_folders target)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp")
    foreach(source IN LISTS sources)
      cmake_path(GET source PARENT_PATH group)
      cmake_path(RELATIVE_PATH group BASE_DIRECTORY "${PROJECT_SOURCE_DIR}")
      string(MAKE_C_IDENTIFIER "${group}" group)
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
    endforeach()
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()
