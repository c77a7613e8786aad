/* What a thread keeps in order to share Valgrind's models; see sharing.h. It is part of struct
 * sim_thread. Work is measured in instructions plus uses of lines, since either may be switched
 * off. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread_sharing {
    bool is_user;            /* it is counted among the users of its models */
    uint8_t overlap;         /* rises while other threads work at the same time, and else falls */
    uint64_t published;      /* the time that it last gave to its models' clock */
    uint64_t uses;           /* of lines, up to that time */
    uint64_t stretch_began;  /* its work so far, at that moment */
    uint64_t stretches_seen; /* and how many stretches all threads had completed */
};
