include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The library's public face. These and what they include are installed, and promised for good.
set(public_headers base/error.h base/names.h base/units.h)
set(libraries meshwright_all meshwright_base)
if(MESHWRIGHT_PLANNING)
  list(APPEND public_headers
    tasks/plan.h tasks/simulate.h tasks/check.h tasks/layout.h tasks/groups.h tasks/order.h
    tasks/validate.h tasks/calibrate.h engine/program.h engine/run.h cluster/device_file.h
    tasks/size.h tasks/budget.h
    formats/plan_file.h formats/megatron/launch_file.h formats/measurements/run_table.h
    formats/measurements/nccl_tests.h)
  list(APPEND libraries meshwright_planning)
  install(TARGETS meshwright_cli)
endif()
if(MESHWRIGHT_RUNNING)
  list(APPEND public_headers
    optim/optimizer.h storage/swap_store.h storage/chunk_stream.h storage/checkpoint.h
    compress/sixteen_bit.h compress/power_sgd.h)
  list(APPEND libraries meshwright_running)
endif()

set(installed_headers "")
while(public_headers)
  list(POP_FRONT public_headers header)
  if(header IN_LIST installed_headers)
    continue()
  endif()
  list(APPEND installed_headers ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES src/meshwright/${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/meshwright/${folder})
  file(STRINGS src/meshwright/${header} includes REGEX "^#include \"meshwright/")
  list(TRANSFORM includes REPLACE "^#include \"meshwright/(.*)\".*" "\\1")
  list(APPEND public_headers ${includes})
endwhile()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/meshwright)
install(TARGETS ${libraries} EXPORT meshwright INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT meshwright NAMESPACE meshwright:: FILE meshwright-targets.cmake
  DESTINATION ${package_folder})
configure_file(cmake/meshwright-config.cmake.in meshwright-config.cmake @ONLY)
write_basic_package_version_file(meshwright-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/meshwright-config.cmake"
  "${PROJECT_BINARY_DIR}/meshwright-config-version.cmake" DESTINATION ${package_folder})
