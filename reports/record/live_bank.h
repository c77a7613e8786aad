/* Reads the stacks and the samples of a process that is running, and wakes its threads. */
#pragma once

#include "reports/record/tally.h"

#include <stddef.h>

/* The entries of the functions that are open, innermost first. Returns how many it gave. */
size_t live_bank_stack(const struct record_file *file, uint32_t bank, struct tally_place *functions,
                       size_t room);

/* Makes every thread that is not counting look at the record's switches. */
void live_bank_wake_all(const struct record_file *file);

/* Takes the samples that are in a record's ring at the start. */
struct ring_reader {
    const struct record_file *file;
    uint64_t head, tail;
};

struct ring_reader ring_reader_start(const struct record_file *file);

/* Copies out the next sample and its addresses. At the end, or at a damaged sample, it gives the
 * ring's space back to the process and returns false. */
bool ring_reader_next(struct ring_reader *reader, struct record_sample *sample,
                      uint64_t chain[RECORD_SAMPLE_MAX_DEPTH]);
