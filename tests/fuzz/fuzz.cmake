# Each tests/fuzz/NAME_fuzz.c becomes a libFuzzer program, in the build that tests/fuzz/run makes.
# The other C files here are shared among them; anything more goes in NAME_fuzz.cmake.
file(GLOB fuzz_entries CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*_fuzz.c)
file(GLOB fuzz_shared CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
list(REMOVE_ITEM fuzz_shared ${fuzz_entries})
add_library(fuzz_shared STATIC EXCLUDE_FROM_ALL ${fuzz_shared}
  ${PROJECT_SOURCE_DIR}/vm/load/elf_view.c ${PROJECT_SOURCE_DIR}/vm/load/loader.c
  ${PROJECT_SOURCE_DIR}/vm/load/elf_symbols.c ${PROJECT_SOURCE_DIR}/vm/base/system.c)
target_link_libraries(fuzz_shared PUBLIC simprof_sanitized)
foreach(source ${fuzz_entries})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE fuzz_shared)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  include(${CMAKE_CURRENT_LIST_DIR}/${name}.cmake OPTIONAL)
endforeach()
