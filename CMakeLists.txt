cmake_minimum_required(VERSION 3.16)
project(simprof VERSION 0.1.0 LANGUAGES C ASM
        DESCRIPTION "Profiler with simulated cycle, cache and branch counters")

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
option(SIMPROF_WERROR "Make warnings errors" ON)
add_compile_options(-Wall -Wextra $<$<BOOL:${SIMPROF_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE)
include_directories(${PROJECT_SOURCE_DIR})

set(SIMPROF_ISA ${CMAKE_SYSTEM_PROCESSOR})
if(NOT EXISTS ${PROJECT_SOURCE_DIR}/isa/${SIMPROF_ISA}/arch.h)
  message(FATAL_ERROR "simprof has no translator for ${SIMPROF_ISA}")
endif()

# The build tree mirrors the install tree, and simprof finds its files relative to itself.
set(SIMPROF_LIBEXEC libexec/simprof)
set(SIMPROF_SHARE share/simprof)

# Sets RESULT to the C and assembly files in the given folders of the project.
function(simprof_sources result)
  set(patterns)
  foreach(folder ${ARGN})
    list(APPEND patterns ${PROJECT_SOURCE_DIR}/${folder}/*.c ${PROJECT_SOURCE_DIR}/${folder}/*.S)
  endforeach()
  file(GLOB files CONFIGURE_DEPENDS ${patterns})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

include(tools/libraries.cmake)
add_subdirectory(vm)
add_subdirectory(tools)
add_subdirectory(tests)
include(tools/ship/ship.cmake)
