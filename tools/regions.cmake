# The header with which a program marks its regions.
set(header ${PROJECT_SOURCE_DIR}/isa/include/simprof.h)
configure_file(${header} ${PROJECT_BINARY_DIR}/include/simprof.h COPYONLY)
install(FILES ${header} DESTINATION include)

# The stand-ins are links to simprof, in a folder of their own so that they shadow nothing unasked.
set(stand_ins ${SIMPROF_LIBEXEC}/valgrind)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${stand_ins})
file(RELATIVE_PATH simprof_from_there /${stand_ins} /bin/simprof)
foreach(name valgrind callgrind_control)
  file(CREATE_LINK ${simprof_from_there} ${PROJECT_BINARY_DIR}/${stand_ins}/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/${stand_ins}/${name} DESTINATION ${stand_ins})
endforeach()
