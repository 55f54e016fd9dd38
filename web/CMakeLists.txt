# The planner for a browser. `make web` configures this under Emscripten.
if(NOT EMSCRIPTEN)
  # So that clang-tidy sees it.
  add_library(meshwright_bridge OBJECT EXCLUDE_FROM_ALL)
  meshwright_configure(meshwright_bridge)
  meshwright_add_folders(meshwright_bridge bridge backends)
  target_include_directories(meshwright_bridge PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  return()
endif()

set(site "${PROJECT_BINARY_DIR}/site")
file(MAKE_DIRECTORY "${site}")

add_executable(meshwright_engine)
meshwright_configure(meshwright_engine)
meshwright_add_folders(meshwright_engine bridge backends)
target_include_directories(meshwright_engine PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(meshwright_engine PRIVATE meshwright::planning)
target_link_options(meshwright_engine PRIVATE --no-entry
  -sENVIRONMENT=worker -sDYNAMIC_EXECUTION=0 -sFORCE_FILESYSTEM
  -sEXPORTED_FUNCTIONS=_meshwright_reply
  -sEXPORTED_RUNTIME_METHODS=FS,ccall
  -sINCOMING_MODULE_JS_API=instantiateWasm,onRuntimeInitialized
  -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=2GB
  # What a thread has on Linux, which the readers' limits on nesting assume.
  -sSTACK_SIZE=8MB)

add_custom_command(OUTPUT "${site}/engine.js"
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/pack-engine" meshwright_engine.js meshwright_engine.wasm
    "${site}/engine.js"
  DEPENDS meshwright_engine pack-engine)
add_custom_target(meshwright_site ALL DEPENDS "${site}/engine.js")

file(GLOB page CONFIGURE_DEPENDS page/* "${PROJECT_SOURCE_DIR}/src/meshwright/report/report.css"
  "${PROJECT_SOURCE_DIR}/src/meshwright/report/report.js")
foreach(file IN LISTS page)
  configure_file("${file}" "${site}/" COPYONLY)
endforeach()
