/* Hints to the compiler about inlining and branches, for the C code that runs most often. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#define USUALLY(condition) __builtin_expect(!!(condition), true)
#define SELDOM(condition) __builtin_expect(!!(condition), false)

/* A conditional expression that stays a conditional move. Compilers would turn some of those into
 * branches, which the host then mispredicts. */
ALWAYS_INLINE size_t choose(bool condition, size_t if_true, size_t if_false) {
    __asm__("" : "+r"(if_true), "+r"(if_false));
    size_t chosen = condition ? if_true : if_false;
    __asm__("" : "+r"(chosen));
    return chosen;
}
