/* Reserves memory, and formats and parses text, in place of libc. It takes no lock, so it may
 * run anywhere in the runtime. */
#include "vm/base/system.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

uint64_t system_writable_bytes, system_page_size;
static uint64_t address_limit;

void system_init(uint64_t size_of_page, uint64_t stack) {
    system_page_size = size_of_page;
    address_limit = lesser(UINT64_C(1) << (64 - __builtin_clzll(stack)), ISA_ADDRESS_LIMIT);
}

uint64_t system_address_limit(void) {
    return address_limit;
}

enum { SPARSE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

/* The arena is handed out from its start. What is released stays reserved, and a few such pieces
 * are remembered for a request of the same size, which is what each fork makes. A piece is one
 * word, with its first page and its number of pages, so that taking it needs no lock. */
enum { PIECE_SIZE_BITS = 24 };
static struct {
    uint64_t next, end;
    uint64_t pieces[64];
} arena;

void system_use_arena(uint64_t start, uint64_t end) {
    arena.next = start;
    arena.end = end;
}

/* Returns 0 if the arena is full. */
static uint64_t take_from_arena(size_t size) {
    for (uint64_t *slot = arena.pieces; slot < arena.pieces + LENGTH_OF(arena.pieces); slot++) {
        uint64_t piece = __atomic_load_n(slot, __ATOMIC_RELAXED);
        if (piece && piece % (1 << PIECE_SIZE_BITS) == size / ISA_SMALLEST_PAGE &&
            __atomic_compare_exchange_n(slot, &piece, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            return (piece >> PIECE_SIZE_BITS) * ISA_SMALLEST_PAGE;
    }
    uint64_t start = __atomic_fetch_add(&arena.next, size, __ATOMIC_RELAXED);
    return start + size <= arena.end ? start : 0;
}

static void return_to_arena(uint64_t start, size_t size) {
    uint64_t pages = size / ISA_SMALLEST_PAGE,
             piece = start / ISA_SMALLEST_PAGE << PIECE_SIZE_BITS | pages;
    if (failed(SYSCALL(mmap, start, size, PROT_NONE, SPARSE | MAP_FIXED, -1, 0)) ||
        pages >> PIECE_SIZE_BITS)
        return;
    for (uint64_t *slot = arena.pieces; slot < arena.pieces + LENGTH_OF(arena.pieces); slot++)
        if (__atomic_compare_exchange_n(slot, &(uint64_t){0}, piece, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
            return;
}

long system_map(size_t size, int protection, int flags, int fd, uint64_t offset) {
    if (!arena.end)
        return SYSCALL(mmap, 0, size, protection, flags, fd, offset);
    uint64_t start = take_from_arena(page_ceiling(size));
    long result =
        start ? SYSCALL(mmap, start, size, protection, flags | MAP_FIXED, fd, offset) : -ENOMEM;
    if (start && failed(result))
        return_to_arena(start, page_ceiling(size));
    return result;
}

bool system_move(void *from, size_t old_size, size_t size, void *to) {
    if (from == to)
        return true;
    if (failed(SYSCALL(mremap, from, old_size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to)))
        return false;
    if (arena.end && old_size)
        return_to_arena((uintptr_t)from, page_ceiling(old_size));
    return true;
}

void *system_reserve(size_t size, int protection) {
    return system_reserve_at(0, size, protection);
}

void *system_reserve_at(uint64_t hint, size_t size, int protection) {
    RUNTIME_CHECK(!hint || !arena.end);
    long memory = hint ? SYSCALL(mmap, hint, size, protection, SPARSE, -1, 0)
                       : system_map(size, protection, SPARSE, -1, 0);
    if (failed(memory))
        return NULL;
    SYSCALL(madvise, memory, size, MADV_DONTDUMP);
    if (protection & PROT_WRITE)
        __atomic_add_fetch(&system_writable_bytes, size, __ATOMIC_RELAXED);
    return (void *)memory;
}

void system_populate(void *start, size_t size) {
    enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which older headers lack */
    uint64_t first = page_floor((uintptr_t)start);
    if (size > page_size())
        SYSCALL(madvise, first, (uintptr_t)start + size - first, POPULATE_WRITE);
}

/* A tracer that has attached to the thread can keep it for ever, so our patience has an end. */
void system_await_thread_gone(long tid) {
    for (unsigned i = 0; i < 1000 && !SYSCALL(tkill, tid, 0); i++)
        SYSCALL(sched_yield, 0);
}

void system_release(void *memory, size_t size) {
    if (arena.end)
        return_to_arena((uintptr_t)memory, page_ceiling(size));
    else
        SYSCALL(munmap, memory, size);
}

/* Writes backwards from the end of a buffer, and returns where the number starts. */
static const char *spell_number(char *end, uint64_t value, char conversion) {
    bool is_negative = conversion == 'd' && (int64_t)value < 0;
    unsigned base = conversion == 'x' ? 16 : 10;
    value = is_negative ? -value : value;
    *--end = 0;
    do
        *--end = "0123456789abcdef"[value % base];
    while (value /= base);
    if (is_negative)
        *--end = '-';
    return end;
}

size_t format(char *text, size_t size, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    size_t length = 0;
    for (; *pattern; pattern++) {
        char buffer[24] = {*pattern};
        const char *piece = buffer;
        if (*pattern == '%') {
            bool is_long = *++pattern == 'l';
            pattern += is_long;
            if (*pattern == 's') {
                piece = va_arg(arguments, const char *);
            } else {
                uint64_t value =
                    is_long ? va_arg(arguments, uint64_t) : va_arg(arguments, unsigned);
                if (!is_long && *pattern == 'd')
                    value = (uint64_t)(int32_t)value;
                piece = spell_number(buffer + sizeof buffer, value, *pattern);
            }
        }
        while (*piece && length + 1 < size)
            text[length++] = *piece++;
    }
    va_end(arguments);
    text[length] = 0;
    return length;
}

const char *after_prefix(const char *text, const char *prefix) {
    for (; *prefix; text++, prefix++)
        if (*text != *prefix)
            return NULL;
    return text;
}

uint64_t parse_number(const char **text, unsigned base) {
    for (uint64_t value = 0;; ++*text) {
        unsigned letter = (unsigned char)**text;
        unsigned digit = letter - '0' < 10  ? letter - '0'
                         : letter - 'a' < 6 ? letter - 'a' + 10
                                            : base;
        if (digit >= base)
            return value;
        value = value * base + digit;
    }
}

const char *base_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

long descriptor_path(int fd, char *path, size_t size) {
    char link[48];
    format(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    long length = SYSCALL(readlinkat, AT_FDCWD, link, path, size - 1);
    path[length < 0 ? 0 : length] = 0;
    return length;
}
