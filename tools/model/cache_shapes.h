/* Fits a cache of a CPU file to the sets and ways that the models can have. */
#pragma once

#include "isa/models/outer_cache.h"
#include "tools/model/cpu_model.h"

/* Keeps the capacity as nearly as a power of two of sets, of at most 16 ways, allows. */
static inline struct outer_shape outer_shape_of(struct cache_shape cache, uint32_t max_set_bits) {
    uint32_t lines = cache.size / 64;
    uint32_t ways = cache.ways && cache.ways < OUTER_MAX_WAYS ? cache.ways : OUTER_MAX_WAYS;
    uint32_t bits = 0;
    while (bits < max_set_bits && (lines >> (bits + 1) >= ways || lines >> bits > OUTER_MAX_WAYS))
        bits++;
    ways = (lines + (1U << bits) / 2) >> bits;
    ways = ways < 1 ? 1 : ways > OUTER_MAX_WAYS ? OUTER_MAX_WAYS : ways;
    uint32_t mask = (1U << bits) - 1;
    return (struct outer_shape){mask, bits < 6 ? bits : 6, 4 * (ways - 1)};
}
