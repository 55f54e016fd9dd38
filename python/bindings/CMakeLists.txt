find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

# One module a half, so that planning never loads an OpenMP runtime ahead of PyTorch's.
# Each has a domain of its own, so that neither translates the exceptions of the other.
function(meshwright_module half)
  nanobind_add_module(_${half} NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN meshwright_${half})
  meshwright_configure(_${half})
  meshwright_add_folders(_${half} ${half})
  target_include_directories(_${half} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(_${half} PRIVATE meshwright::${half})
  set(folder "${CMAKE_CURRENT_BINARY_DIR}")
  if(NOT SKBUILD)
    # Beside the Python source, so that a checkout imports as it stands.
    set(folder "${PROJECT_SOURCE_DIR}/python/meshwright")
  endif()
  set_target_properties(_${half} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${folder}")
  nanobind_add_stub(_${half}_stub MODULE _${half} OUTPUT "${folder}/_${half}.pyi"
    PYTHON_PATH "${folder}" DEPENDS _${half})
  install(TARGETS _${half} LIBRARY DESTINATION meshwright COMPONENT python EXCLUDE_FROM_ALL)
  install(FILES "${folder}/_${half}.pyi" DESTINATION meshwright COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

if(MESHWRIGHT_PLANNING)
  meshwright_module(planning)
  if(SKBUILD)
    install(TARGETS meshwright_cli RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
  endif()
endif()
if(MESHWRIGHT_RUNNING)
  meshwright_module(running)
endif()
