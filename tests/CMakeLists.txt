# Unit tests: each NAME_test.c in unit/ or ARCHITECTURE/unit/ becomes the program tests/NAME_test.
# What it needs besides the hosted code goes in NAME_test.cmake, or in unit.cmake for a whole folder.

include(fuzz/fuzz.cmake)

find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_LIBRARY)
  message(STATUS "cmocka is missing, so there are no unit tests")
  return()
endif()

add_custom_target(unit-tests)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.c ${SIMPROF_ISA}/unit/*_test.c)
foreach(source ${unit_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE simprof_sanitized ${CMOCKA_LIBRARY})
  target_compile_definitions(${name} PRIVATE
    SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
  add_dependencies(unit-tests ${name})
  get_filename_component(folder ${source} DIRECTORY)
  include(${folder}/unit.cmake OPTIONAL)
  include(${folder}/${name}.cmake OPTIONAL)
endforeach()
