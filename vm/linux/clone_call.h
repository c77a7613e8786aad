/* Tells the calls that start a thread or process apart, before they are carried out. */
#pragma once

#include "vm/tool.h"

#include <linux/sched.h>

static inline bool call_is_clone(const struct isa_call *call) {
#ifdef SYS_fork
    if (call->number == SYS_fork || call->number == SYS_vfork)
        return true;
#endif
    return call->number == SYS_clone || call->number == SYS_clone3;
}

static inline uint64_t call_clone_flags(const struct isa_call *call) {
    uint64_t flags = 0;
    if (call->number == SYS_clone3)
        vm_read(&flags, call->arguments[0], sizeof flags);
#ifdef SYS_vfork
    if (call->number == SYS_vfork)
        return CLONE_VM | CLONE_VFORK;
#endif
    return call->number == SYS_clone ? call->arguments[0] : flags;
}
