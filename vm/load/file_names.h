/* Names the guest's open files for the collector, which stays outside any chroot of the guest's.
 * A wrong name only costs symbols: the collector checks that it has found the same file. */
#pragma once

#include "vm/base/system.h"
#include "vm/launch.h"

/* The guest's root as the collector sees it; empty if they are the same. */
extern char file_names_root[LAUNCH_PATH_SIZE];

/* Makes the guest's chroot call. */
long file_names_change_root(const struct isa_call *call);

/* Without /proc, a library is known by the path that was opened just before it was mapped. */
void file_names_note_open(int fd, uint64_t path);
/* The absolute path of an open file, for the guest or for the collector. Empty if unknown. */
void file_names_inside(int fd, char path[LAUNCH_PATH_SIZE]);
void file_names_outside(int fd, char path[LAUNCH_PATH_SIZE]);
