/* What the runtime has in place of libc. Functions return a negative errno on failure. */
#pragma once

#include "isa/check.h"
#include "isa/isa.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#define SYSCALL_ARGUMENTS(number, a, b, c, d, e, f, ...) \
    number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define SYSCALL(name, ...) isa_syscall(SYSCALL_ARGUMENTS(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0))

#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

static inline long system_call(const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    return isa_syscall(SYSCALL_ARGUMENTS(call->number, a[0], a[1], a[2], a[3], a[4], a[5], 0));
}

static inline bool failed(long result) {
    return (unsigned long)result > -4096UL;
}

extern uint64_t system_page_size;
/* Call this first. The stack is the kernel's first one, which lies at the end of user space. */
void system_init(uint64_t size_of_page, uint64_t stack);
/* Where the kernel's own choice of addresses ends. It is at most ISA_ADDRESS_LIMIT. */
uint64_t system_address_limit(void);

static inline uint64_t page_size(void) {
    return ISA_SMALLEST_PAGE == ISA_LARGEST_PAGE ? ISA_SMALLEST_PAGE : system_page_size;
}

static inline uint64_t page_number(uint64_t address) {
    return address >> __builtin_ctzll(page_size());
}

static inline uint64_t page_floor(uint64_t address) {
    return address & -page_size();
}

static inline uint64_t page_ceiling(uint64_t address) {
    return page_floor(address + page_size() - 1);
}

static inline uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t greater(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* All memory of the runtime's own comes from these three, which take mmap's and mremap's arguments.
 * It is never the guest's. */
long system_map(size_t size, int protection, int flags, int fd, uint64_t offset);
/* The place must be memory of ours, which this replaces. */
bool system_move(void *from, size_t old_size, size_t size, void *to);
void system_release(void *memory, size_t size);
/* From now on it all lies in this range, which is reserved, so that one munmap can remove it. */
void system_use_arena(uint64_t start, uint64_t end);

/* Sparse zeroed memory that core dumps leave out. Returns NULL on failure. */
void *system_reserve(size_t size, int protection);
/* The same, at this address if it is free. */
void *system_reserve_at(uint64_t hint, size_t size, int protection);
/* For memory that is about to be written: one call costs less than a fault for each page. */
void system_populate(void *start, size_t size);

/* Until a thread that is exiting has gone, it counts against the guest's limit on processes. */
void system_await_thread_gone(long tid);

/* How much has ever been reserved writable. The large parts are never released. */
extern uint64_t system_writable_bytes;

/* Knows %s, %d, %u and %x, with an optional l. Cuts the text to fit, and returns its length. */
__attribute__((format(printf, 3, 4))) size_t format(char *text, size_t size, const char *pattern,
                                                    ...);

/* Returns what follows the prefix, or NULL if the text does not start with it. */
const char *after_prefix(const char *text, const char *prefix);
/* Reads digits in base 10 or 16, and moves past them. */
uint64_t parse_number(const char **text, unsigned base);
const char *base_name(const char *path);

/* The absolute path of an open file. Returns its length. */
long descriptor_path(int fd, char *path, size_t size);
