/* Reserves memory, and formats and parses text, in place of libc. It takes no lock, so it may
 * run anywhere in the runtime. */
#include "vm/base/system.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/mman.h>

uint64_t system_writable_bytes;

void *system_reserve(size_t size, int protection) {
    long memory =
        SYSCALL(mmap, 0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (failed(memory))
        return NULL;
    SYSCALL(madvise, memory, size, MADV_DONTDUMP);
    if (protection & PROT_WRITE)
        __atomic_add_fetch(&system_writable_bytes, size, __ATOMIC_RELAXED);
    return (void *)memory;
}

void system_release(void *memory, size_t size) {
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
