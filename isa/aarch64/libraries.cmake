# Included by tools/libraries.cmake, which says what these variables mean.

# x17 and x18 belong to generated code. The C library's atomics and the compiler's landing pads
# both rely on start-up code that the runtime lacks.
set(SIMPROF_RUNTIME_OPTIONS -ffixed-x17 -ffixed-x18 -mno-outline-atomics -mbranch-protection=none)

simprof_sources(SIMPROF_DECODER_SOURCES isa/aarch64/decode)

# The command describes instructions with the runtime's table of forms.
foreach(name accesses form general_forms shape vector_forms)
  list(APPEND SIMPROF_SHARED_SOURCES ${CMAKE_CURRENT_LIST_DIR}/decode/${name}.c)
endforeach()
# The stepper shows a native program the CPU that the runtime would, through the runtime's own code.
list(APPEND SIMPROF_SHARED_SOURCES ${CMAKE_CURRENT_LIST_DIR}/kernel/features.c
     ${CMAKE_CURRENT_LIST_DIR}/kernel/id_registers.S)
