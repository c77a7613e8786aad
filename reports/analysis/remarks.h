/* Warnings about profiles, such as that two did not measure the same thing. */
#pragma once

#include "reports/profile.h"

/* Allocated sentences, which may quote names from the profiles. */
struct remarks {
    ARRAY(char *) texts;
};

/* Takes ownership of the text, and drops it if the same remark is there already. */
void remarks_add(struct remarks *remarks, char *text);
void remarks_free(struct remarks *remarks);

/* Remarks on differences in the writer, the CPU, the caches and the options. */
void remark_on_settings(const struct profile *first, const struct profile *second,
                        struct remarks *remarks);
/* Remarks on an event that only one run has. The events from Syscalls on can be left aside, since
 * a baseline from release 0.1.0 lacks them. */
void remark_on_events(const struct profile *first, const struct profile *second, bool with_times,
                      struct remarks *remarks);
/* Repeats the warnings of one of two runs, such as the "old" one. */
void remark_on_notices(const struct profile *profile, const char *which, struct remarks *remarks);
/* Remarks on libraries that only one run used, or that were different builds. */
void remark_on_libraries(const struct profile *old, const struct profile *new,
                         struct remarks *remarks);
