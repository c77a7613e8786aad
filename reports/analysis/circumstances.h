/* How a run ended and what environment it had, as its profile's notes record them:
 *
 *     desc: Ended: status 0
 *     desc: Environment: size=768 key=5f0e21c4 HOME:91b2a07e LANG:0c55d3f1
 *
 * A variable has its name and a digest. Digests are made with a secret that stays with the user,
 * so nobody else can test a guess at a value, and they compare only where `key` is the same. The
 * size is in bytes, rounded up so that it does not give a value's length away. A profile that lacks
 * one of these notes differs from no other in it. */
#pragma once

#include "reports/analysis/remarks.h"

enum { ENVIRONMENT_KEY_SIZE = 16 };

void circumstances_note_ending(struct profile *profile, int wait_status, bool was_interrupted);
/* Without a key, which is then NULL, only names and the size are noted. */
void circumstances_note_environment(struct profile *profile, char *const *environment,
                                    const uint8_t *key);

/* A sum of runs has all their endings, and the first one's environment. */
void circumstances_merge(struct profile *into, const struct profile *from);

/* Returns NULL, or an allocated sentence if the runs ended differently. */
char *circumstances_compare_endings(const struct profile *old, const struct profile *new);
/* Remarks on runs that ended differently, or that both failed. */
void remark_on_endings(const struct profile *old, const struct profile *new,
                       struct remarks *remarks);
void remark_on_environment(const struct profile *old, const struct profile *new,
                           struct remarks *remarks);
