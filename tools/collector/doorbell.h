/* The collector's use of the run's doorbell (tools/protocol/channel.h). */
#pragma once

#include "tools/protocol/channel.h"

/* Tells runtimes that the calling thread serves them, until it closes the doorbell or dies. Only
 * one doorbell can be open at a time. Returns 0 or a negative errno. */
int doorbell_open(struct doorbell *doorbell);

/* Tells runtimes that the run is over, so that they never ask again. */
void doorbell_close(struct doorbell *doorbell);

uint32_t doorbell_rings(const struct doorbell *doorbell);
void doorbell_ring(struct doorbell *doorbell);

/* Sleeps until the count of rings is no longer this one. It may return sooner. */
void doorbell_wait(struct doorbell *doorbell, uint32_t rings);

/* Wakes whoever sleeps on a word of shared memory. */
void doorbell_wake(uint32_t *word);
