# Small libraries for the test to damage.
foreach(version 4 5)
  add_library(symbols_sample${version} MODULE EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/reports/base/memory.c)
  target_compile_options(symbols_sample${version} PRIVATE -gdwarf-${version})
  add_dependencies(${name} symbols_sample${version})
endforeach()
