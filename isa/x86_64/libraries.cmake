# Included by tools/libraries.cmake.

simprof_find(ZYDIS Zydis Zydis/Zydis.h libzydis-dev SHARED)

file(STRINGS ${ZYDIS_INCLUDE_DIR}/Zydis/Zydis.h zydis_4 REGEX "define ZYDIS_VERSION .*0x0004")
if(NOT zydis_4)
  message(FATAL_ERROR "simprof needs Zydis 4, as in Debian 12 or Ubuntu 24.04 and later")
endif()

set(SIMPROF_DECODER ${ZYDIS_LIBRARY})
