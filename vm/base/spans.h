/* Searches a sorted array of address ranges that do not overlap. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The index of the first that ends after the address. `end` is that field of the first element. */
static inline size_t spans_first_after(const uint64_t *end, size_t element_size, size_t count,
                                       uint64_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (*(const uint64_t *)((const char *)end + middle * element_size) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
