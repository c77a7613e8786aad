/* Has the collector read the symbols of a file while it still can.
 *
 * The collector normally opens a module's file by its path, a few milliseconds after the guest has
 * mapped it. That is too late for a file that is deleted at once, and impossible for a memfd. */
#pragma once

#include <stdint.h>

/* Sends the collector a module's file, which has no path. */
void vanishing_files_send(uint32_t module, int fd);
