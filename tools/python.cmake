# The Python package and the runner of simprof script.

# Puts the Python files of a folder of the project into a folder of the package.
function(add_python source destination)
  set(source ${PROJECT_SOURCE_DIR}/${source})
  set(destination ${SIMPROF_SHARE}/python/${destination})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${source} ${source}/*.py ${source}/py.typed)
  foreach(file ${files})
    configure_file(${source}/${file} ${PROJECT_BINARY_DIR}/${destination}/${file} COPYONLY)
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${source}/${file} DESTINATION ${destination}/${folder})
  endforeach()
endfunction()

add_python(tools/python .)
add_python(isa/${SIMPROF_ISA} simprof/_isa/${SIMPROF_ISA})

# Debian's and Ubuntu's python3 look here under the prefix /usr.
file(WRITE ${PROJECT_BINARY_DIR}/simprof.pth "../../../${SIMPROF_SHARE}/python\n")
install(FILES ${PROJECT_BINARY_DIR}/simprof.pth DESTINATION lib/python3/dist-packages)
