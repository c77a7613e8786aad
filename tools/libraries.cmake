# Finds the libraries that the simprof command links, as the target simprof_libraries.

add_library(simprof_libraries INTERFACE)

# Relocating the tables of Capstone takes longer than all else that simprof does before its guest
# starts. Archives in an executable with a fixed address need no relocation.
option(SIMPROF_PREFER_ARCHIVES "Link the static form of some libraries, for a faster start" ON)

# Sets NAME_LIBRARY and NAME_INCLUDE_DIR, or stops and names the Debian package.
function(simprof_find name library header package form)
  if(form STREQUAL ARCHIVE AND SIMPROF_PREFER_ARCHIVES)
    set(archive lib${library}.a)
  endif()
  find_library(${name}_LIBRARY NAMES ${archive} ${library} NAMES_PER_DIR)
  find_path(${name}_INCLUDE_DIR ${header})
  if(NOT ${name}_LIBRARY OR NOT ${name}_INCLUDE_DIR)
    message(FATAL_ERROR "lib${library} is missing: install ${package}, or run ./dev build")
  endif()
  target_include_directories(simprof_libraries SYSTEM INTERFACE ${${name}_INCLUDE_DIR})
  target_link_libraries(simprof_libraries INTERFACE ${${name}_LIBRARY})
endfunction()

simprof_find(DW dw elfutils/libdw.h libdw-dev SHARED)
simprof_find(ELF elf libelf.h libelf-dev SHARED)
simprof_find(IBERTY iberty libiberty/demangle.h libiberty-dev ARCHIVE)
simprof_find(CAPSTONE capstone capstone/capstone.h libcapstone-dev ARCHIVE)
simprof_find(ZLIB z zlib.h zlib1g-dev SHARED)
simprof_find(DEFLATE deflate libdeflate.h libdeflate-dev ARCHIVE)
simprof_find(LZMA lzma lzma.h liblzma-dev ARCHIVE)
simprof_find(ZSTD zstd zstd.h libzstd-dev ARCHIVE)

# libpfm is loaded only when a vendor's event name is looked up, so the build needs just its header.
find_path(PFM_INCLUDE_DIR perfmon/pfmlib.h)
if(NOT PFM_INCLUDE_DIR)
  message(FATAL_ERROR "libpfm is missing: install libpfm4-dev, or run ./dev build")
endif()
target_include_directories(simprof_libraries SYSTEM INTERFACE ${PFM_INCLUDE_DIR})

# The architecture's own. It may set these:
#   SIMPROF_DECODER          the shared library that decodes instructions, if there is one
#   SIMPROF_DECODER_SOURCES  what an ordinary program needs in order to use the runtime's decoder
#   SIMPROF_SHARED_SOURCES   the files of the runtime that the command needs too
#   SIMPROF_RUNTIME_OPTIONS  the compiler's options for the runtime
include(${PROJECT_SOURCE_DIR}/isa/${SIMPROF_ISA}/libraries.cmake)

find_package(Threads REQUIRED)
target_link_libraries(simprof_libraries INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})
target_link_options(simprof_libraries INTERFACE LINKER:--as-needed)

target_compile_definitions(simprof_libraries INTERFACE
  SIMPROF_VERSION="${PROJECT_VERSION}"
  SIMPROF_LIBEXEC="${SIMPROF_LIBEXEC}"
  SIMPROF_SHARE="${SIMPROF_SHARE}")

# The runtime loads the decoder itself, from a copy that matches the headers it was built with.
add_compile_definitions(SIMPROF_HAS_DECODER_LIBRARY=$<BOOL:${SIMPROF_DECODER}>)
if(SIMPROF_DECODER)
  get_filename_component(decoder ${SIMPROF_DECODER} REALPATH)
  configure_file(${decoder} ${PROJECT_BINARY_DIR}/${SIMPROF_LIBEXEC}/decoder.so COPYONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${SIMPROF_LIBEXEC}/decoder.so DESTINATION ${SIMPROF_LIBEXEC})
endif()
