/* What the hottest C code tells the compiler. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#define USUALLY(condition) __builtin_expect(!!(condition), true)
#define SELDOM(condition) __builtin_expect(!!(condition), false)

/* Compilers would turn some conditional expressions into branches, which the host mispredicts. */
ALWAYS_INLINE size_t choose(bool condition, size_t if_true, size_t if_false) {
    __asm__("" : "+r"(if_true), "+r"(if_false));
    size_t chosen = condition ? if_true : if_false;
    __asm__("" : "+r"(chosen));
    return chosen;
}
