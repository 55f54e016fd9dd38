# An installed copy wins; otherwise a pinned release is downloaded, and checked against its hash.
# All are private to the library, and all but yaml-cpp are header-only here.
include(FetchContent)

# Downloads and unpacks a release, and sets ${name}_SOURCE_DIR.
function(meshwright_download name debian_package url sha256)
  set(archive "${CMAKE_BINARY_DIR}/downloads/${name}-${sha256}.tar.gz")
  if(NOT EXISTS "${archive}")
    file(DOWNLOAD "${url}" "${archive}" STATUS status INACTIVITY_TIMEOUT 30)
    list(GET status 0 failed)
    if(failed)
      file(REMOVE "${archive}")
      message(FATAL_ERROR "${name} is not installed and could not be downloaded from ${url}. "
        "Install it:\n  sudo apt-get install ${debian_package}")
    endif()
  endif()
  file(SHA256 "${archive}" found)
  if(NOT found STREQUAL sha256)
    file(REMOVE "${archive}")
    message(FATAL_ERROR "The download of ${name} from ${url} has the SHA-256 ${found}, but must "
      "have ${sha256}. Try again, or install it:\n  sudo apt-get install ${debian_package}")
  endif()
  # SOURCE_SUBDIR names no folder, so that the project's own build is not added to ours.
  FetchContent_Declare(${name} URL "${archive}" SOURCE_SUBDIR headers-only)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR "${${name}_SOURCE_DIR}" PARENT_SCOPE)
endfunction()

# A cross compiler must not see the host's C library, which shares a folder with installed headers.
# So this links only the library of `header` into a new folder, and sets `variable` to that.
function(meshwright_isolate_headers variable header)
  set(isolated "${CMAKE_BINARY_DIR}/dependencies")
  file(MAKE_DIRECTORY "${isolated}")
  string(REGEX MATCH "^[^/.]+" stem "${header}")
  file(GLOB entries RELATIVE "${${variable}}" "${${variable}}/${stem}" "${${variable}}/${stem}.h")
  foreach(entry IN LISTS entries)
    file(CREATE_LINK "${${variable}}/${entry}" "${isolated}/${entry}" SYMBOLIC)
  endforeach()
  set(${variable} "${isolated}" PARENT_SCOPE)
endfunction()

# Makes the headers of `name` available through the target meshwright_dependencies.
function(meshwright_header_dependency name header debian_package url sha256)
  if(EMSCRIPTEN)
    set(on_host PATHS /usr/include /usr/local/include /opt/homebrew/include NO_CMAKE_FIND_ROOT_PATH)
  endif()
  find_path(MESHWRIGHT_${name}_INCLUDE ${header} ${on_host})
  # Some systems keep the headers in a folder of the library's name.
  find_path(MESHWRIGHT_${name}_INCLUDE ${header} PATH_SUFFIXES ${name} ${on_host})
  set(folder "${MESHWRIGHT_${name}_INCLUDE}")
  if(NOT folder)
    meshwright_download(${name} ${debian_package} ${url} ${sha256})
    foreach(place /include /source "")
      set(folder "${${name}_SOURCE_DIR}${place}")
      if(EXISTS "${folder}/${header}")
        break()
      endif()
    endforeach()
  elseif(EMSCRIPTEN)
    meshwright_isolate_headers(folder ${header})
  endif()
  target_include_directories(meshwright_dependencies SYSTEM INTERFACE "${folder}")
  set(MESHWRIGHT_${name}_HEADER "${folder};${header}" CACHE INTERNAL "For scripts/make-bundle")
endfunction()

add_library(meshwright_dependencies INTERFACE)
target_compile_definitions(meshwright_dependencies INTERFACE XXH_INLINE_ALL)
if(MESHWRIGHT_SANITIZE OR MESHWRIGHT_FUZZ)
  # Instrumenting fmt's own code in every unit would take a third of the build.
  find_library(MESHWRIGHT_fmt_LIBRARY fmt REQUIRED)
  target_link_libraries(meshwright_dependencies INTERFACE "${MESHWRIGHT_fmt_LIBRARY}")
else()
  target_compile_definitions(meshwright_dependencies INTERFACE FMT_HEADER_ONLY)
endif()

meshwright_header_dependency(json nlohmann/json.hpp nlohmann-json3-dev
  https://github.com/nlohmann/json/archive/refs/tags/v3.11.2.tar.gz
  d69f9deb6a75e2580465c6c4c5111b89c4dc2fa94e3a85fcd2ffcd9a143d9273)
meshwright_header_dependency(fmt fmt/format.h libfmt-dev
  https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
  5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
meshwright_header_dependency(utf8cpp utf8/checked.h libutfcpp-dev
  https://github.com/nemtrif/utfcpp/archive/refs/tags/v3.2.3.tar.gz
  3ba9b0dbbff08767bdffe8f03b10e596ca351228862722e4c9d4d126d2865250)
meshwright_header_dependency(xxhash xxhash.h libxxhash-dev
  https://github.com/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz
  3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c)

# Gives `target` the installed yaml-cpp, or else compiles a release into it. Debian's static library
# cannot go into a Python module, so its shared one is linked.
function(meshwright_link_yaml target)
  option(MESHWRIGHT_OWN_YAML "Compile yaml-cpp into the library, even where it is installed" OFF)
  find_path(MESHWRIGHT_yaml_INCLUDE yaml-cpp/parser.h)
  find_library(MESHWRIGHT_yaml_LIBRARY yaml-cpp HINTS "${MESHWRIGHT_yaml_INCLUDE}/../lib")
  if(MESHWRIGHT_yaml_INCLUDE AND MESHWRIGHT_yaml_LIBRARY AND NOT MESHWRIGHT_OWN_YAML)
    target_include_directories(${target} SYSTEM PRIVATE "${MESHWRIGHT_yaml_INCLUDE}")
    target_link_libraries(${target} PRIVATE "${MESHWRIGHT_yaml_LIBRARY}")
    return()
  endif()
  set(MESHWRIGHT_YAML_SOURCE "" CACHE PATH "yaml-cpp's source, if it is not to be downloaded")
  if(EXISTS "${MESHWRIGHT_YAML_SOURCE}/src/parser.cpp")
    set(yaml_SOURCE_DIR "${MESHWRIGHT_YAML_SOURCE}")
  else()
    meshwright_download(yaml libyaml-cpp-dev
      https://github.com/jbeder/yaml-cpp/archive/refs/tags/yaml-cpp-0.7.0.tar.gz
      43e6a9fcb146ad871515f0d0873947e5d497a1c9c60c58cb102a97b47208b7c3)
  endif()
  file(GLOB sources "${yaml_SOURCE_DIR}/src/*.cpp")
  add_library(meshwright_yaml OBJECT ${sources})
  target_include_directories(meshwright_yaml PRIVATE "${yaml_SOURCE_DIR}/include")
  # The release takes <cstdint> for granted, which later standard libraries no longer bring along.
  target_compile_options(meshwright_yaml PRIVATE -w -include cstdint)
  set_target_properties(meshwright_yaml PROPERTIES UNITY_BUILD ${MESHWRIGHT_UNITY}
    UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(${target} SYSTEM PRIVATE "${yaml_SOURCE_DIR}/include")
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:meshwright_yaml>)
endfunction()

if(NOT EMSCRIPTEN)
  find_package(Threads REQUIRED)
endif()
if(MESHWRIGHT_RUNNING)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
endif()
