/* The collector's loop. It sleeps until a signal, a new record, an observer's descriptor or a timer
 * wakes it. Nothing announces the end of a record, so it sweeps them: at once when there is news
 * of a fork or exec, and ever more rarely while there is none. */
#include "tools/collector/internal.h"

#include "tools/base/message.h"
#include "tools/collector/address_limits.h"
#include "tools/collector/doorbell.h"
#include "tools/collector/local_socket.h"
#include "tools/collector/snapshots.h"
#include "tools/host/monotonic.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SWEEP_PAUSE_PER_RECORD (MILLISECOND / 50) /* keeps sweeping a small share of the time */
#define TIME_TO_LEAVE (3000 * MILLISECOND)
#define TIME_AWAKE (250 * MILLISECOND) /* before following a guest that is still stopped */

struct collector *collector_create(const struct guest_options *guest, enum collector_role role) {
    struct collector *collector = memory_allocate(1, sizeof *collector);
    collector->role = role;
    collector->quiet = guest->quiet;
    collector->clock_origin_ns = guest->clock_origin_ns;
    collector->files.settings = guest->settings;
    if (!guest->settings.code_cache_size)
        collector->files.settings.code_cache_size = address_limits_code_cache_size();
    collector->files.runtime_fd = collector->files.decoder_fd = collector->files.doorbell_fd = -1;
    collector->listener = (struct listener){-1, -1};
    collector->files.run_state = (struct run_state_file){-1, -1};
    collector->sweep_pause = LONGEST_SWEEP_PAUSE;
    return collector;
}

void collector_observe(struct collector *collector, const struct collector_observer *observer) {
    ARRAY_PUSH(&collector->observers, (struct attached_observer){.calls = *observer});
}

const struct record_file *collector_record(const struct collector *collector, size_t index) {
    return index < collector->records.count ? &collector->records.items[index]->file : NULL;
}

void collector_watch(struct collector *collector, int fd, void (*ready)(void *context, int fd),
                     void *context) {
    ARRAY_PUSH(&collector->watches, (struct watch){fd, ready, context});
}

static struct watch *find_watch(struct collector *collector, int fd) {
    ARRAY_EACH (struct watch, watch, &collector->watches) {
        if (watch->fd == fd)
            return watch;
    }
    return NULL;
}

void collector_unwatch(struct collector *collector, int fd) {
    struct watch *watch = find_watch(collector, fd);
    if (watch)
        *watch = collector->watches.items[--collector->watches.count];
}

void collector_signal(struct collector *collector, int number) {
    if (collector->guest.outcome.pid > 0 && !collector->guest.has_ended)
        kill(collector->guest.outcome.pid, number);
}

const struct run_files *collector_files(const struct collector *collector) {
    return &collector->files;
}

pid_t collector_outer_id(const struct collector *collector, pid_t id) {
    const struct collector_attacher *attacher = &collector->attacher;
    pid_t outer = attacher->outer_id && id > 0 ? attacher->outer_id(attacher->context, id) : id;
    return outer || id <= 0 ? outer : -id; /* it has ended, and must not be taken for another */
}

__attribute__((format(printf, 3, 0))) static void
give_notice(struct collector *collector, bool is_printed, const char *format, va_list values) {
    char text[1024];
    vsnprintf(text, sizeof text, format, values);
    ARRAY_EACH (char *, earlier, &collector->notices) {
        if (strcmp(*earlier, text) == 0)
            return;
    }
    ARRAY_PUSH(&collector->notices, memory_copy_string(text));
    NOTIFY(collector, notice, text);
    if (!is_printed)
        return;
    NOTIFY(collector, yield_terminal);
    message("%s", text);
}

void collector_notice(struct collector *collector, const char *format, ...) {
    va_list values;
    va_start(values, format);
    give_notice(collector, !collector->quiet, format, values);
    va_end(values);
}

void collector_warning(struct collector *collector, const char *format, ...) {
    va_list values;
    va_start(values, format);
    give_notice(collector, true, format, values);
    va_end(values);
}

const char *collector_socket_name(const struct collector *collector) {
    return collector->files.settings.socket_name;
}

void collector_reply(struct collector *collector, struct collector_client client, const void *bytes,
                     size_t size, int fd) {
    if (client.origin_id)
        channel_reply(collector->channel, client, bytes, size, &fd, fd >= 0);
    else if (size)
        local_socket_send(client.connection, bytes, size, &fd, fd >= 0);
}

void collector_offer_request(struct collector *collector, struct collector_request *request) {
    bool is_claimed = false;
    ARRAY_EACH (struct attached_observer, observer, &collector->observers) {
        if (!is_claimed && observer->calls.request && request->size >= sizeof request->header)
            is_claimed = observer->calls.request(observer->calls.context, request);
    }
    if (!is_claimed)
        collector_reply(collector, request->client, "", 0, -1);
    if (request->client.connection >= 0)
        close(request->client.connection);
}

static void note_exit(struct collector *collector, struct collector_client client) {
    collector->exiting_id = client.origin_id;
    if (client.connection >= 0)
        close(client.connection);
}

void collector_take_arrivals(struct collector *collector) {
    struct arrival arrivals[CHANNEL_BACKLOG];
    size_t count = channel_take(collector->channel, arrivals);
    for (const struct arrival *arrival = arrivals; arrival < arrivals + count; arrival++) {
        if (arrival->file.record)
            records_add(collector, arrival->file);
        if (arrival->request && arrival->request->header.kind == CHANNEL_EXIT)
            note_exit(collector, arrival->request->client);
        else if (arrival->request)
            collector_offer_request(collector, arrival->request);
        free(arrival->request);
        if (arrival->error)
            collector_notice(collector, "some processes run unrecorded: %s",
                             strerror(arrival->error));
    }
    collector->sweep_pause = SHORTEST_SWEEP_PAUSE;
}

static void take_arrivals(void *context, int fd) {
    (void)fd;
    collector_take_arrivals(context);
}

static void take_signals(void *context, int fd) {
    (void)fd;
    struct collector *collector = context;
    guest_handle_signals(&collector->guest);
}

static void start_serving(struct collector *collector) {
    int error = -channel_start(collector->channel);
    if (error) {
        doorbell_close(collector->files.doorbell);
        collector_notice(collector, "new processes run unrecorded: %s", strerror(error));
    }
}

/* The guest's children may go on, and one of them may be the one to continue it. So no request is
 * left half served, and a new one wakes simprof for a while. */
static void follow_stop(struct collector *collector) {
    struct guest *guest = &collector->guest;
    NOTIFY(collector, yield_terminal);
    collector_take_arrivals(collector);
    uint32_t rings_heard = channel_pause(collector->channel);
    collector_take_arrivals(collector);
    guest_handle_signals(guest);
    if (guest->stop_signal)
        guest_follow_stop(guest, rings_heard);
    guest->follow_at = monotonic_ns() + TIME_AWAKE;
    start_serving(collector);
}

/* Runs what is due, and returns the time of the next thing. */
static uint64_t run_timers(struct collector *collector) {
    uint64_t pause = collector->sweep_pause + collector->records.count * SWEEP_PAUSE_PER_RECORD;
    if (monotonic_ns() >= collector->last_sweep + pause)
        records_sweep(collector);
    uint64_t next = collector->last_sweep + pause;
    ARRAY_EACH (struct attached_observer, observer, &collector->observers) {
        uint64_t period = observer->calls.tick_ms * MILLISECOND, time = monotonic_ns();
        if (!observer->calls.tick || period == 0)
            continue;
        if (time >= observer->next_tick) {
            observer->next_tick += ((time - observer->next_tick) / period + 1) * period;
            observer->calls.tick(observer->calls.context);
        }
        next = observer->next_tick < next ? observer->next_tick : next;
    }
    return next;
}

static void wait_for_events(struct collector *collector, uint64_t deadline) {
    collector->polled.count = 0;
    ARRAY_EACH (struct watch, watch, &collector->watches) {
        ARRAY_PUSH(&collector->polled, (struct pollfd){.fd = watch->fd, .events = POLLIN});
    }
    uint64_t time = monotonic_ns(), left = deadline > time ? deadline - time : 0;
    struct timespec timeout = {left / (1000 * MILLISECOND), left % (1000 * MILLISECOND)};
    if (ppoll(collector->polled.items, collector->polled.count, &timeout, NULL) <= 0)
        return;
    ARRAY_EACH (struct pollfd, polled, &collector->polled) {
        const struct watch *watch = polled->revents ? find_watch(collector, polled->fd) : NULL;
        if (watch)
            watch->ready(watch->context, watch->fd);
    }
}

static bool is_over(struct collector *collector) {
    if (collector->role == COLLECTOR_ATTACHED)
        return collector->attacher.is_over(collector->attacher.context,
                                           collector->guest.outcome.interrupted);
    if (collector->role == COLLECTOR_DETACHED && collector->records.count == 0) {
        /* A record that was handed out may not have been passed on yet. */
        wait_for_events(collector, monotonic_ns() + GRACE);
        return collector->records.count == 0;
    }
    return collector->guest.has_ended;
}

/* A process takes a while to save its snapshot and give up its memory. If an observer has work for
 * that time, it gets the last record at once. */
static void end_counting_early(struct collector *collector) {
    uint32_t id = collector->exiting_id;
    bool is_wanted = false;
    collector->exiting_id = 0;
    ARRAY_EACH (const struct attached_observer, observer, &collector->observers) {
        is_wanted |= observer->calls.counting_ended != NULL;
    }
    if (!is_wanted || collector->role == COLLECTOR_ATTACHED || !records_end_last(collector, id))
        return;
    NOTIFY(collector, yield_terminal);
    NOTIFY(collector, counting_ended);
}

static void serve_run(struct collector *collector, uint64_t start) {
    collector->last_sweep = start;
    ARRAY_EACH (struct attached_observer, observer, &collector->observers) {
        observer->next_tick = start + observer->calls.tick_ms * MILLISECOND;
    }
    collector_watch(collector, channel_signal_fd(collector->channel), take_arrivals, collector);
    if (collector->role != COLLECTOR_DETACHED)
        collector_watch(collector, collector->guest.signal_fd, take_signals, collector);
    while (!is_over(collector)) {
        if (collector->guest.stop_signal && monotonic_ns() >= collector->guest.follow_at)
            follow_stop(collector);
        if (collector->exiting_id)
            end_counting_early(collector);
        uint64_t deadline = run_timers(collector);
        if (!is_over(collector))
            wait_for_events(collector, deadline);
    }
    collector->guest.outcome.elapsed_ns = monotonic_ns() - start;
}

static void end_run(struct collector *collector) {
    NOTIFY(collector, yield_terminal);
    doorbell_close(collector->files.doorbell);
    channel_pause(collector->channel);
    listener_close(collector);
    collector_take_arrivals(collector);
    records_end_all(collector);
}

int collector_run(struct collector *collector, char *const *command,
                  struct collector_outcome *outcome) {
    *outcome = (struct collector_outcome){0};
    int status = command_resolve(&collector->command, command);
    if (status == 0)
        status = run_files_open(&collector->files);
    if (status != 0)
        return status;
    snapshots_offer(&collector->files);
    fflush(NULL);
    guest_prepare(&collector->guest, collector->quiet);
    collector->is_prepared = true;
    uint64_t start = monotonic_ns();
    status = start_guest(collector);
    if (status != 0)
        return status;
    start_serving(collector);
    serve_run(collector, start);
    end_run(collector);
    snapshots_trim(&collector->files);
    group_monitor_reap(&collector->guest.group_monitor);
    *outcome = collector->guest.outcome;
    /* That is how the kernel ends an exec that fails after the old program has gone. */
    if (!collector->runtime_has_started && WIFSIGNALED(outcome->wait_status) &&
        WTERMSIG(outcome->wait_status) == SIGSEGV)
        return message_error("cannot start %s: load the runtime: %s", *command, strerror(ENOMEM));
    return collector->status;
}

/* A record is in use until the last of the runtime has been unmapped. */
static void await_leaving(struct collector *collector) {
    uint64_t deadline = monotonic_ns() + TIME_TO_LEAVE;
    for (size_t i = 0; i < collector->records.count;) {
        if (!run_files_record_in_use(&collector->records.items[i]->file)) {
            i++;
        } else if (monotonic_ns() < deadline) {
            wait_for_events(collector, monotonic_ns() + MILLISECOND);
        } else {
            collector_notice(collector, "a process is stopped or cannot be interrupted; it returns "
                                        "to native speed by itself when it can");
            return;
        }
    }
}

int collector_attend(struct collector *collector, const struct collector_attacher *attacher,
                     struct collector_outcome *outcome) {
    *outcome = (struct collector_outcome){0};
    collector->attacher = *attacher;
    int status = run_files_open(&collector->files);
    if (status != 0)
        return status;
    guest_prepare(&collector->guest, true);
    collector->is_prepared = collector->guest.is_stranger = true;
    collector->guest.outcome.pid = attacher->pid;
    if ((status = start_run(collector)))
        return status;
    if ((status = doorbell_open(collector->files.doorbell)))
        return message_error("cannot open the run: %s", strerror(-status));
    start_serving(collector);
    NOTIFY(collector, started, attacher->pid);
    attacher->begin(attacher->context);
    serve_run(collector, monotonic_ns());
    attacher->let_go(attacher->context);
    doorbell_close(collector->files.doorbell);
    await_leaving(collector);
    end_run(collector);
    *outcome = collector->guest.outcome;
    return 0;
}

void collector_destroy(struct collector *collector) {
    NOTIFY(collector, destroy);
    listener_close(collector);
    if (collector->channel)
        channel_destroy(collector->channel);
    run_files_close(&collector->files);
    if (collector->is_prepared)
        guest_release(&collector->guest);
    ARRAY_EACH (char *, notice, &collector->notices) {
        free(*notice);
    }
    ARRAY_FREE(&collector->notices);
    ARRAY_FREE(&collector->observers);
    ARRAY_FREE(&collector->watches);
    ARRAY_FREE(&collector->polled);
    ARRAY_FREE(&collector->records);
    free(collector->command.arguments);
    free(collector);
}
