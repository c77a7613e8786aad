# What an installation has besides the programs, and the two packages that `cpack` builds.

set(ship ${CMAKE_CURRENT_LIST_DIR})

find_program(SIMPROF_PYTHON python3 HINTS /usr/bin)
if(SIMPROF_PYTHON)
  set(man_page ${PROJECT_BINARY_DIR}/share/man/man1/simprof.1)
  add_custom_command(OUTPUT ${man_page}
    COMMAND ${SIMPROF_PYTHON} ${ship}/man_page.py ${man_page}
            ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:simprof>
    DEPENDS simprof ${ship}/man_page.py)
  add_custom_target(man-page ALL DEPENDS ${man_page})
  install(FILES ${man_page} DESTINATION share/man/man1)
endif()
install(FILES ${ship}/completion.bash DESTINATION share/bash-completion/completions RENAME simprof)
install(FILES README.md DESTINATION share/doc/simprof OPTIONAL)
install(DIRECTORY docs DESTINATION share/doc/simprof USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)

# Only the tarball has lib/simprof. RPATH, unlike RUNPATH, also serves the libraries found there.
# The build has it too: CMake would pad it with empty entries, which mean the current folder.
set_target_properties(simprof PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/simprof"
                      INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
target_link_options(simprof PRIVATE LINKER:--disable-new-dtags)
install(CODE "set(executable $<TARGET_FILE:simprof>)
              include(${ship}/bundle.cmake)" COMPONENT libraries EXCLUDE_FROM_ALL)
install(CODE "set(libraries $<TARGET_PROPERTY:simprof_libraries,INTERFACE_LINK_LIBRARIES>)
              list(FILTER libraries INCLUDE REGEX [[\\.a$]])
              list(APPEND libraries ${SIMPROF_DECODER})
              include(${ship}/licences.cmake)")

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${ship}/per_package.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The simprof project")
set(CPACK_PACKAGE_FILE_NAME simprof-${PROJECT_VERSION}-linux-${SIMPROF_ISA})
set(CPACK_PACKAGE_DESCRIPTION
    "simprof runs an unmodified Linux program under a binary translator and counts\n"
    "its instructions, cache misses, mispredicted branches and cycles. It needs no\n"
    "hardware counters, and writes the formats of callgrind and perf.")
string(CONCAT CPACK_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3, libpfm4, libdebuginfod1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "kcachegrind, bash-completion")
include(CPack)
