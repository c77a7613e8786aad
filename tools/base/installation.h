/* Finds simprof's own files. They lie relative to the executable, so an installation can move. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Gives the absolute path of a file such as SIMPROF_SHARE "/cpus" or SIMPROF_LIBEXEC "/runtime",
 * whether or not it exists. Sets errno and returns false if simprof cannot find itself. */
bool installation_path(char path[PATH_MAX], const char *relative);
