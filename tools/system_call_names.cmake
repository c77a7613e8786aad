# Lists the system calls that the C library's headers know, for reports/builder/run_time.c.
execute_process(COMMAND ${CMAKE_C_COMPILER} -dM -E -include sys/syscall.h -x c /dev/null
                OUTPUT_VARIABLE system_call_macros)
string(REGEX MATCHALL "#define SYS_[a-z0-9_]+" system_call_names "${system_call_macros}")
list(SORT system_call_names)
list(TRANSFORM system_call_names REPLACE "#define SYS_(.*)" "NAMED_CALL(\\1)\n")
string(JOIN "" system_call_names ${system_call_names})
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/generated/system_call_names.inc
     CONTENT "${system_call_names}")
