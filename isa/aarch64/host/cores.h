/* What Linux says about the host's cores. A program cannot ask an Arm core about its caches. */
#pragma once

#include "isa/host/identity.h"

/* Returns 0 if it is not known. */
uint32_t cores_main_id(int core);

/* A cache whose shape the firmware does not give is left zero. */
void cores_read_caches(int core, struct cache_shape caches[CACHE_COUNT]);
