# The same module as the Makefile's, plus the unit tests and compile_commands.json.
#
#   cmake -B build/cmake -DPG_CONFIG=/usr/bin/pg_config && cmake --build build/cmake
#   cmake --install build/cmake
cmake_minimum_required(VERSION 3.18)

file(STRINGS control/pg_kept.control version_line REGEX "^default_version")
string(REGEX MATCH "[0-9.]+" extension_version "${version_line}")
project(pg_kept VERSION ${extension_version} LANGUAGES CXX)

option(KEPT_MODULE "Build the PostgreSQL module" ON)
string(COMPARE NOTEQUAL "$ENV{KAFKA}" no wants_kafka)
option(KEPT_KAFKA "Build pg_kept_kafka too, where librdkafka and libcurl have their headers" ${wants_kafka})
option(KEPT_UNIT_TESTS "Build the unit tests, which need GoogleTest" OFF)
option(KEPT_SANITIZE "Build under ASan and UBSan" OFF)
option(KEPT_UNITS "Compile a folder at a time; turn this off for an editor's compile_commands.json" ON)
option(KEPT_WERROR "Make warnings errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_NOHASHDIR=1 CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# Gives a target the sources under these folders, each folder as one translation unit.
function(add_folders target)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    get_filename_component(name ${folder} NAME)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${name})
    target_sources(${target} PRIVATE ${sources})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${KEPT_UNITS} UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage -Wno-stringop-overread>)
endfunction()

include_directories(src)
add_compile_options(-Wall -Wextra -fno-omit-frame-pointer $<$<BOOL:${KEPT_WERROR}>:-Werror>)
if(KEPT_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

if(KEPT_MODULE)
  include(control/module.cmake)
endif()

if(KEPT_UNIT_TESTS)
  find_package(GTest REQUIRED)
  add_executable(unit_tests)
  add_folders(unit_tests src/algebra src/keys src/delta src/kafka/avro test/unit)
  target_sources(unit_tests PRIVATE src/worker/batch/scheduler.cpp)
  target_link_libraries(unit_tests PRIVATE GTest::gtest_main)
  enable_testing()
  add_test(NAME unit COMMAND unit_tests)
endif()
