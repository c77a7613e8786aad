/* Looks into the bank of a thread that is running, and gets its attention. */
#pragma once

#include "reports/record/tally.h"

#include <stddef.h>

/* The entries of the functions that are open, innermost first. Returns how many it gave. */
size_t live_bank_stack(const struct record_file *file, uint32_t bank, struct tally_place *functions,
                       size_t room);

/* Makes every thread that is not counting look at the record's switches. */
void live_bank_wake_all(const struct record_file *file);
