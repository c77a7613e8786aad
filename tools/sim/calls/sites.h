/* Remembers what has been found out about the instructions that may switch stacks. This is a cache
 * that threads share without a lock: a fact that is forgotten is found out again. */
#pragma once

#include "vm/code/block.h"

enum site_fact {
    SITE_UNKNOWN,
    SITE_RETURNS,           /* a call that loads the stack pointer first, but does come back */
    SITE_CALLS_SCHEDULER,   /* such a call by a goroutine, which does not */
    SITE_IS_RETURN,         /* a jump to the return address of the innermost call */
    SITE_PLAIN,             /* a jump that is neither of the next two */
    SITE_RESUMES_GOROUTINE, /* Go's runtime.gogo */
    SITE_RESUMES_COROUTINE, /* a C++ coroutine's jump to another */
};

enum site_fact sites_fact(struct vm_place site);
void sites_note(struct vm_place site, enum site_fact fact);
