# Included by tools/libraries.cmake, which says what these variables mean.

simprof_find(ZYDIS Zydis Zydis/Zydis.h libzydis-dev SHARED)

file(STRINGS ${ZYDIS_INCLUDE_DIR}/Zydis/Zydis.h zydis_4 REGEX "define ZYDIS_VERSION .*0x0004")
if(NOT zydis_4)
  message(FATAL_ERROR "simprof needs Zydis 4, as in Debian 12 or Ubuntu 24.04 and later")
endif()

set(SIMPROF_DECODER ${ZYDIS_LIBRARY})

set(SIMPROF_RUNTIME_OPTIONS -fcf-protection=none)

# The stepper shows a native program the CPU that the runtime would, through the runtime's own code.
set(SIMPROF_SHARED_SOURCES ${CMAKE_CURRENT_LIST_DIR}/kernel/cpuid.c)
# The command also shows the code of profiles that were made on Arm.
foreach(name decode/form decode/general_forms decode/vector_forms host/disassembly)
  list(APPEND SIMPROF_SHARED_SOURCES ${PROJECT_SOURCE_DIR}/isa/aarch64/${name}.c)
endforeach()

set(SIMPROF_DECODER_SOURCES
    decode/decode.c decode/flags_again.c decode/masking.c decode/shape.c decode/timing_classes.c
    decode/timing_ops.c
    emit/readdress.c kernel/clipped_state.c kernel/cpuid.c kernel/sources.c)
list(TRANSFORM SIMPROF_DECODER_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
