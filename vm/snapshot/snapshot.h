/* Keeps a process's translations in a file, a snapshot, for the next process of the same program.
 *
 * Generated code is full of addresses: its own and the guest's. So a snapshot is loaded where it
 * was made, before the guest starts, and the kernel is asked to map each library where it was too.
 * Until the very same file has been mapped there, a library's translations are only awaited. If
 * other code comes in its place, they are put out of use as if the library had been unmapped.
 *
 * The process reads and writes the file itself, so it gets no right that it did not have. Any
 * failure only means that code is translated afresh. */
#pragma once

#include "vm/linux/thread.h"
#include "vm/load/code_ranges.h"
#include "vm/tool.h"

/* These three come in this order, before there is any thread. */
void snapshot_find(const struct vm_options *options, const char *program, char *const *arguments);
/* Whether the kernel has, by chance, put this process on or next to the snapshot's addresses. */
bool snapshot_is_overlapped(void);
/* Sets up the code cache, and fills it from the snapshot if there is a good one. Returns false if
 * there is no address space for the cache. */
bool snapshot_start_cache(const struct vm_options *options);

/* Moves the vDSO to where the snapshot had it, if it can, and returns its address. */
uint64_t snapshot_place_vdso(uint64_t address);

/* These save the translations, if that is worth its time. The process can go on after the second.
 */
void snapshot_save_before_exit(struct vm_thread *thread);
void snapshot_save_before_exec(struct vm_thread *thread);

/* The guest may be about to change its code unseen. It gets no more from the snapshot, and leaves
 * none. */
void snapshot_do_without(struct vm_thread *thread);

/* The rest are in awaited_modules.c. */

/* Makes a call to mmap that leaves the choice of address to the kernel. If it looks like the one
 * that made room for an awaited module, it asks for the same address again. */
long snapshot_reserve(const struct isa_call *call);
/* Whether the module is where a snapshot had it, and so not at a random address. */
bool snapshot_has_placed(uint32_t module);

/* These need the vm's lock. The first is for a module that has just been mapped, and the second for
 * any other memory that becomes executable. */
void snapshot_note_module(const struct code_range *range);
void snapshot_note_code(uint64_t start, uint64_t end);
