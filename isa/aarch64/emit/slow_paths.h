/* The C functions that a failed probe calls. Each gets what x16 and x17 held, and the low half of
 * the second is the site. */
#pragma once

#include "isa/isa.h"

enum { SITE_BITS = 32 };

/* Above the site is the distance from the access's first byte to its last. */
void slow_access(struct isa_thread *thread, uint64_t last_byte, uint64_t site_and_more);
void slow_fetch(struct isa_thread *thread, uint64_t line, uint64_t site);
/* Takes the branch_key. Above the site is the filter_multiplier, with the verdict in its low byte.
 */
void slow_conditional(struct isa_thread *thread, uint64_t key, uint64_t site_and_more);
