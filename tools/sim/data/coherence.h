/* Keeps the threads' tables of lines coherent, as processors do their caches, and so finds the
 * lines that one thread takes from another. May run on the probe stack. */
#pragma once

#include "tools/sim/data/state.h"

/* An access to a line for which the thread lacks permission. */
struct line_access {
    const struct record_site *site;
    uint64_t address;
    uint32_t size, site_number, datum;
};

/* Gives the permission, unless the line is watched. Returns the ticks of a transfer, or 0. */
uint32_t coherence_access(struct thread_data *own, const struct line_access *access);
/* Has the other threads load a line afresh, because its data have changed. */
void coherence_relabel(struct thread_data *own, uint64_t line);

/* The rest is for contention.c. */

/* Threads are put in groups by their bank, and a set of groups is 16 bits. */
enum { THREAD_GROUPS = 16 };

union line_state {
    uint64_t word;
    struct {
        uint16_t copies;     /* the groups that have read it since its last write */
        uint16_t users;      /* the groups that have used it at all */
        uint16_t writer;     /* the bank, plus 1, that has written it since another read it */
        uint16_t moves : 15; /* how often it has really been taken; this saturates */
        bool is_watched : 1; /* see contention.h */
    };
};

/* Steps through the other threads of some groups. Start with a zeroed cursor. */
struct peer_cursor {
    uint32_t groups, bank;
    bool has_started;
};
struct thread_data *coherence_next_peer(const struct thread_data *own, uint32_t groups,
                                        struct peer_cursor *cursor);
#define EACH_PEER(peer, own, groups)                            \
    for (struct peer_cursor cursor = {0}; !cursor.has_started;) \
        for (struct thread_data * (peer); ((peer) = coherence_next_peer(own, groups, &cursor));)

struct transfer {
    struct thread_data *from; /* NULL if there is none, or if it is not known */
    bool is_from_writer;      /* and not only from threads that read it */
    bool is_fought_for;       /* a rival is writing to it at the same time */
    bool is_renamed;          /* the core gets the value from its own latest store */
    uint32_t count;           /* how many transfers this one stands for */
    uint32_t queue;           /* the transfers that it waits for, its own included, in sixteenths */
};

/* Changes the state of a line as the access does, and says whom that takes it from. */
struct transfer coherence_move(struct thread_data *own, const struct line_access *access,
                               union line_state *state);
/* Charges a transfer to the code and the data. Returns the ticks of all that it stands for. */
uint32_t coherence_charge(struct thread_data *own, const struct line_access *access,
                          struct transfer transfer);
