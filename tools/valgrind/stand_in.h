/* simprof under the names valgrind and callgrind_control: see docs/valgrind.md. */
#pragma once

/* The folder with those two links, relative to the installation. */
#define STAND_IN_FOLDER SIMPROF_LIBEXEC "/valgrind"

int valgrind_main(int argc, char **argv);
int callgrind_control_main(int argc, char **argv);
