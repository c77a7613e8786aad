/* What the parts of the collector share: start.c starts the guest, collector.c is the loop,
 * listener.c hears other commands, and records.c follows each record to its end. */
#pragma once

#include "reports/base/array.h"
#include "tools/collector/channel.h"
#include "tools/collector/guest.h"
#include "tools/host/monotonic.h"

#define SHORTEST_SWEEP_PAUSE (2 * MILLISECOND)
#define LONGEST_SWEEP_PAUSE (256 * MILLISECOND)
#define GRACE (20 * MILLISECOND) /* for processes that are ending together with the first */

struct tracked_record {
    struct record_file file;
    uint32_t printed_notices; /* a bit for each */
};
_Static_assert(RECORD_MAX_NOTICES <= 32, "each notice has a bit");

struct attached_observer {
    struct collector_observer calls;
    uint64_t next_tick;
};

struct watch {
    int fd;
    void (*ready)(void *context, int fd);
    void *context;
};

struct listener {
    int fd;
    int spare_fd; /* given up to turn a client away when descriptors run out */
};

struct collector {
    enum collector_role role;
    bool quiet, is_prepared;
    bool runtime_has_started;
    int status; /* not 0 if the command could not be started */
    struct command command;
    struct run_files files;
    struct guest guest;
    struct collector_attacher attacher;
    struct channel *channel;
    struct listener listener;

    ARRAY(struct attached_observer) observers;
    ARRAY(struct watch) watches;
    ARRAY(struct pollfd) polled;
    ARRAY(struct tracked_record *) records;
    uint32_t exiting_id;            /* of a record that has just been said to be complete */
    struct tracked_record *exiting; /* it has ended for the observers, but may still get notices */
    ARRAY(char *) notices;
    uint64_t clock_origin_ns;
    uint64_t last_sweep, sweep_pause;
};

#define NOTIFY(collector, function, ...)                                            \
    for (size_t each = 0; each < (collector)->observers.count; each++) {            \
        struct collector_observer calls = (collector)->observers.items[each].calls; \
        if (calls.function)                                                         \
            calls.function(calls.context, ##__VA_ARGS__);                           \
    }

/* Returns 0, or prints why not and returns the exit status. Only the collector's process returns.
 */
int start_guest(struct collector *collector);

/* The part of that which needs no process. */
int start_run(struct collector *collector);

/* Takes the new records and requests that the channel has passed on. */
void collector_take_arrivals(struct collector *collector);

/* Lets the observers answer a request, and refuses it if none does. */
void collector_offer_request(struct collector *collector, struct collector_request *request);

/* Returns 0 or a negative errno. Closing is safe at any time, and refuses clients that wait. */
int listener_open(struct collector *collector);
void listener_close(struct collector *collector);

/* Takes over the file. */
void records_add(struct collector *collector, struct record_file file);
/* Ends the records that no process uses, and prints the new notices of the others. */
void records_sweep(struct collector *collector);
/* Ends this record while its process is exiting. Returns false if others are still in use. */
bool records_end_last(struct collector *collector, uint32_t id);
/* At the end of the run, when no more can be added. */
void records_end_all(struct collector *collector);
