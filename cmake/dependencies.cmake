# An installed copy wins; otherwise a pinned release is downloaded, and checked against its hash.
# All are header-only here, and private to the library.
include(FetchContent)

# Makes the headers of `name` available through the target meshwright_dependencies.
function(meshwright_header_dependency name header debian_package url sha256)
  find_path(MESHWRIGHT_${name}_INCLUDE ${header})
  # Some systems keep the headers in a folder of the library's name.
  find_path(MESHWRIGHT_${name}_INCLUDE ${header} PATH_SUFFIXES ${name})
  set(folder "${MESHWRIGHT_${name}_INCLUDE}")
  if(NOT folder)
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
    foreach(place /include /source "")
      set(folder "${${name}_SOURCE_DIR}${place}")
      if(EXISTS "${folder}/${header}")
        break()
      endif()
    endforeach()
  endif()
  target_include_directories(meshwright_dependencies SYSTEM INTERFACE "${folder}")
  set(MESHWRIGHT_${name}_HEADER "${folder};${header}" CACHE INTERNAL "For scripts/make-bundle")
endfunction()

add_library(meshwright_dependencies INTERFACE)
target_compile_definitions(meshwright_dependencies INTERFACE FMT_HEADER_ONLY XXH_INLINE_ALL)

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

find_package(Threads REQUIRED)
if(MESHWRIGHT_RUNNING)
  find_package(OpenMP REQUIRED COMPONENTS CXX)
endif()
