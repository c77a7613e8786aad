/* The guest's calls that change its address space. */
#pragma once

#include "vm/linux/thread.h"

/* Notes a mapping that has just been made. Needs the vm's lock; fd is -1 for anonymous memory. */
void memory_note_mapping(uint64_t start, uint64_t size, int protection, int flags, int fd,
                         uint64_t offset);
void memory_set_break(uint64_t start);

long memory_mmap(struct vm_thread *thread, struct isa_call *call);
long memory_munmap(struct vm_thread *thread, struct isa_call *call);
long memory_mprotect(struct vm_thread *thread, struct isa_call *call);
long memory_mremap(struct vm_thread *thread, struct isa_call *call);
long memory_madvise(struct vm_thread *thread, struct isa_call *call);
long memory_shmdt(struct vm_thread *thread, struct isa_call *call);
long memory_brk(struct vm_thread *thread, uint64_t wanted);
