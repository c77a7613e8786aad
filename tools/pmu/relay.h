/* Lets a guest count a process of another run, as `perf stat -p` does.
 *
 * A runtime talks to its own collector alone. That one passes the request on as any command of this
 * user could, and passes the reply back when it comes. */
#pragma once

#include "tools/collector/collector.h"
#include "tools/protocol/pmu.h"

/* Replies now or later, and takes the client's connection if it needs that. */
void relay_request(struct collector *collector, struct collector_client *client,
                   struct pmu_request *request);
