# Programs written against release 0.1.0. They see only the headers that would be installed.
set(include_folder "${CMAKE_CURRENT_BINARY_DIR}/include")
file(REMOVE_RECURSE "${include_folder}")
foreach(header IN LISTS installed_headers)
  set(source "${PROJECT_SOURCE_DIR}/src/meshwright/${header}")
  cmake_path(GET header PARENT_PATH folder)
  file(MAKE_DIRECTORY "${include_folder}/meshwright/${folder}")
  file(CREATE_LINK "${source}" "${include_folder}/meshwright/${header}" SYMBOLIC)
  # What it includes is installed too.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
endforeach()

add_executable(test_released)
meshwright_configure(test_released)
set_target_properties(test_released PROPERTIES
  INCLUDE_DIRECTORIES "${include_folder};${CMAKE_CURRENT_SOURCE_DIR}")
foreach(half planning running)
  string(TOUPPER "MESHWRIGHT_${half}" is_built)
  target_compile_definitions(test_released PRIVATE ${is_built}=$<BOOL:${${is_built}}>)
  if(${is_built})
    meshwright_add_folders(test_released ${half})
  endif()
endforeach()
# GCC would only warn of a field whose type has narrowed.
target_compile_options(test_released PRIVATE -O0 -Werror=narrowing)
target_link_libraries(test_released PRIVATE $<LINK_ONLY:meshwright::meshwright> GTest::gtest_main)
add_test(NAME released COMMAND test_released --gtest_brief=1)
set_tests_properties(released PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
