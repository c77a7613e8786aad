/* The string functions that isa/ does not supply in assembly. The volatile reads keep a compiler
 * from turning each loop into a call of the function that it is in. */
#include <stddef.h>
#include <stdint.h>

size_t strlen(const char *text) {
    const volatile char *end = text;
    while (*end)
        end++;
    return end - text;
}

int strcmp(const char *left, const char *right) {
    const volatile unsigned char *a = (const void *)left, *b = (const void *)right;
    while (*a && *a == *b)
        a++, b++;
    return *a - *b;
}

int memcmp(const void *left, const void *right, size_t size) {
    const volatile unsigned char *a = left, *b = right;
    for (; size; a++, b++, size--)
        if (*a != *b)
            return *a - *b;
    return 0;
}

int bcmp(const void *left, const void *right, size_t size) {
    return memcmp(left, right, size);
}

void *memmove(void *to, const void *from, size_t size) {
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    unsigned char *target = to;
    const volatile unsigned char *source = from;
    if ((uintptr_t)to - (uintptr_t)from >= size) {
        size_t done = 0;
        for (; done + sizeof(word) <= size; done += sizeof(word))
            *(word *)(target + done) = *(const volatile word *)(source + done);
        for (; done < size; done++)
            target[done] = source[done];
        return to;
    }
    for (; size >= sizeof(word); size -= sizeof(word))
        *(word *)(target + size - sizeof(word)) =
            *(const volatile word *)(source + size - sizeof(word));
    while (size--)
        target[size] = source[size];
    return to;
}
