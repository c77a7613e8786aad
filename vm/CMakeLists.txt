# The runtime shares a process with the guest, so it has no libc, leaves the vector registers alone
# and never reads the thread pointer.
simprof_sources(sources isa/${SIMPROF_ISA}/decode isa/${SIMPROF_ISA}/emit isa/${SIMPROF_ISA}/kernel
                vm vm/* tools/sim tools/sim/* tools/model)
add_executable(runtime ${sources})
if(EXISTS ${PROJECT_SOURCE_DIR}/isa/${SIMPROF_ISA}/prebuilt)
  add_subdirectory(${PROJECT_SOURCE_DIR}/isa/${SIMPROF_ISA}/prebuilt prebuilt)
  target_link_libraries(runtime PRIVATE prebuilt)
endif()
set_target_properties(runtime PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SIMPROF_LIBEXEC})
target_compile_options(runtime PRIVATE $<$<COMPILE_LANGUAGE:C>:
                       -O2 -fPIE -fvisibility=hidden -mgeneral-regs-only -fno-stack-protector
                       -fno-strict-aliasing -U_FORTIFY_SOURCE ${SIMPROF_RUNTIME_OPTIONS}>)
target_link_options(runtime PRIVATE -O2 -mgeneral-regs-only ${SIMPROF_RUNTIME_OPTIONS}
                    -nostdlib -static-pie -Wl,-z,noexecstack)
# Lets the slow paths inline the models.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_optimise_at_link LANGUAGES C)
option(SIMPROF_LTO "Optimise the runtime at link time, which makes rebuilding it slow" ON)
if(SIMPROF_LTO AND can_optimise_at_link) # not by CMake's property, whose gcc flags clang-tidy rejects
  target_compile_options(runtime PRIVATE -flto)
  target_link_options(runtime PRIVATE -flto=auto)
endif()
# The compiler calls the string functions after that stage.
set_source_files_properties(base/string.c PROPERTIES COMPILE_OPTIONS -fno-lto)
install(TARGETS runtime DESTINATION ${SIMPROF_LIBEXEC})
