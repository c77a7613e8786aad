/* A record as simprof holds it. The profiled program can write anywhere in its record at any time,
 * by accident or on purpose, so every reader follows three rules:
 *
 * - Take what the collector knows from struct record_file, not from the record's header.
 * - Copy a value out before checking it, with the helpers below, and then use only the copy.
 * - On finding a value that the runtime cannot have written, leave it out and mark the record as
 *   damaged, so that the user is told. */
#pragma once

#include "reports/record/record.h"

#include <stdbool.h>

struct record_file {
    int fd;
    struct record *record; /* the tables, mapped shared */

    enum model model;
    uint32_t id, origin_id; /* as in the header */
    bool from_exec;
    bool is_final;        /* no process has the record any more, so it cannot change */
    uint64_t opened_ns;   /* on CLOCK_MONOTONIC */
    uint64_t ns_per_tick; /* see ticks_to_ns; 0 if the run estimates no time */
    uint64_t ended_at;    /* on the run's clock, once the record is final */
    bool *is_damaged;     /* a pointer, so that those who only read the record can set it */
};

/* Maps the tables of a record and takes over the descriptor. Returns 0 or a negative errno. */
int record_file_open(struct record_file *file, int fd);
void record_file_close(struct record_file *file);

/* Writes the header of a new record, from the file's model, id and origin. */
void record_file_write_header(const struct record_file *file);

/* Any thread may call this. */
void record_file_mark_damaged(const struct record_file *file);
/* Whether a reader has found damage so far, or the header shows some. */
bool record_file_is_damaged(const struct record_file *file);

/* More of any event than one thread can have counted in the time that the record has existed. */
uint64_t record_file_count_limit(const struct record_file *file);

/* A copy of a table's entry. After a plain assignment the compiler may read the shared memory again
 * in place of the copy; the empty asm statement rules that out. */
#define RECORD_COPY(entry)                                  \
    __extension__({                                         \
        __typeof__((void)0, (entry)) record_copy = (entry); \
        __asm__("" : "+m"(record_copy));                    \
        record_copy;                                        \
    })

/* One of the header's counts, read once and held to the size of its table. */
static inline uint32_t record_published(const uint32_t *count, uint32_t limit) {
    uint32_t value = __atomic_load_n(count, __ATOMIC_ACQUIRE);
    return value < limit ? value : limit;
}

static inline uint32_t record_thread_count(const struct record *record) {
    return record_published(&record->header.thread_count, RECORD_MAX_THREADS);
}

/* A copy of the range, or an empty one if it is out of bounds. The text may lack its zero byte. */
static inline struct record_text record_checked_text(struct record_text text) {
    text = RECORD_COPY(text);
    bool fits = text.offset < RECORD_MAX_TEXT && text.size < RECORD_MAX_TEXT - text.offset;
    return fits ? text : (struct record_text){0};
}

/* An allocated copy of a string in the text table; empty if the range is out of bounds. */
char *record_string(const struct record *record, struct record_text text);

/* The process's arguments with spaces between them, allocated. */
char *record_command_line(const struct record *record);
