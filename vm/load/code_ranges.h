/* Which of the guest's memory is code, and whether that code can change unannounced.
 *
 * Only ranges that are executable or belong to a module are kept, so the many data mappings of a
 * large program cost nothing here. Everything needs the vm's lock. */
#pragma once

#include "vm/load/module.h"

struct region {
    uint64_t start, end;
    struct module *module; /* or NULL */
    bool executable, writable, shared;
};

/* Anything but a private, read-only mapping of an ELF file is compared with its source on entry. */
static inline bool region_is_checked(const struct region *region) {
    return !region->module || region->writable || region->shared;
}

/* Whether a module's code has ever been made writable. It may be read without the lock. */
extern bool regions_were_patched;

/* Set while the lock's holder is in a system call, or otherwise may change mappings or regions. */
extern volatile bool regions_may_change;
/* After the lock's holder has died, and the cache has been flushed. */
void regions_mend(void);

/* The pointer is good until the next change. */
const struct region *regions_find(uint64_t address);
bool regions_overlap(uint64_t start, uint64_t end);

/* These also put the translations of the range out of use. */
void regions_remove(uint64_t start, uint64_t end);
void regions_add(struct region region);
void regions_protect(uint64_t start, uint64_t end, int protection);

/* What the kernel's own list says. It needs no lock. */
bool regions_kernel_executes(uint64_t address);
/* Asks the kernel about an address that is not known as code, since a growing stack, shmat and
 * READ_IMPLIES_EXEC make code unseen. Returns 0 if it is code now, or else SIGSEGV's si_code. */
int regions_discover(uint64_t address);
