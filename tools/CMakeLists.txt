# The simprof command. Sources are found by folder, so a new file needs no change here.

# Everything in tools/ but sim/, which is the runtime's. tools/model is built into both programs.
simprof_sources(hosted_sources reports reports/* tools/* tools/*/* isa/host isa/${SIMPROF_ISA}/host)
simprof_sources(runtime_only tools/sim tools/sim/*)
list(REMOVE_ITEM hosted_sources ${runtime_only})
list(REMOVE_ITEM hosted_sources ${CMAKE_CURRENT_SOURCE_DIR}/cli/main.c)
list(APPEND hosted_sources ${SIMPROF_SHARED_SOURCES})

# Objects, not an archive: nothing refers to a verb, so the linker would leave it out.
add_library(simprof_objects OBJECT ${hosted_sources})
target_link_libraries(simprof_objects PUBLIC simprof_libraries)
# Ubuntu's compiler fortifies by default. Asking for it everywhere shows its warnings everywhere.
target_compile_options(simprof_objects PUBLIC -fstack-protector-strong
  "$<$<NOT:$<CONFIG:Debug>>:-U_FORTIFY_SOURCE;-D_FORTIFY_SOURCE=2>")

add_executable(simprof cli/main.c)
target_link_libraries(simprof PRIVATE simprof_objects)
set_target_properties(simprof PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(SIMPROF_PREFER_ARCHIVES)
  target_link_options(simprof PRIVATE -no-pie)
endif()
install(TARGETS simprof RUNTIME DESTINATION bin)

# The same code under the sanitizers, for the unit tests.
set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_library(simprof_sanitized STATIC EXCLUDE_FROM_ALL ${hosted_sources})
target_compile_options(simprof_sanitized PUBLIC ${sanitize} -O1 -UNDEBUG)
target_link_options(simprof_sanitized PUBLIC ${sanitize})
target_link_libraries(simprof_sanitized PUBLIC simprof_libraries)

# Data files and further targets.
file(GLOB parts CONFIGURE_DEPENDS *.cmake)
list(REMOVE_ITEM parts ${CMAKE_CURRENT_SOURCE_DIR}/libraries.cmake)
foreach(part ${parts})
  include(${part})
endforeach()
