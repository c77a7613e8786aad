/* Debug files from debuginfod, the service that hands them out by build ID. */
#pragma once

/* Returns the path at which debuginfod's clients, such as gdb, keep that build's debug file, or
 * NULL if there is no home folder. The path is allocated, and the file need not exist. */
char *debuginfod_cache_path(const char *build_id_hex);

/* Downloads a debug file into that cache, if the user has set SIMPROF_DEBUGINFOD=yes. Returns its
 * allocated path, or NULL. Sets *failure if the servers could not be asked. */
char *debuginfod_download(const char *build_id_hex, const char **failure);
