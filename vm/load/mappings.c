/* Parses /proc/thread-self/maps a piece at a time, since the list can be very long. Runs outside
 * generated code. */
#include "vm/load/mappings.h"

#include <fcntl.h>

static const char *next_field(const char *text) {
    while (*text && *text != ' ')
        text++;
    while (*text == ' ')
        text++;
    return text;
}

/* A line is "start-end rwxp offset device inode name". */
static struct mapping parse_line(const char *text) {
    enum { FIELDS_BEFORE_NAME = 4 };
    struct mapping mapping = {.start = parse_number(&text, 16)};
    text++;
    mapping.end = parse_number(&text, 16);
    text++;
    mapping.writable = text[1] == 'w';
    mapping.executable = text[2] == 'x';
    mapping.shared = text[3] == 's';
    for (unsigned i = 0; i < FIELDS_BEFORE_NAME; i++)
        text = next_field(text);
    mapping.name = text;
    return mapping;
}

void mappings_visit(bool (*visit)(const struct mapping *mapping, void *context), void *context) {
    int fd = (int)SYSCALL(openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    char chunk[4096] = "", line[128] = "";
    size_t length = 0;
    bool wants_more = fd >= 0;
    for (long size; wants_more && (size = SYSCALL(read, fd, chunk, sizeof chunk)) > 0;) {
        for (long i = 0; i < size && wants_more; i++) {
            if (chunk[i] == '\n') {
                line[length] = 0;
                length = 0;
                struct mapping mapping = parse_line(line);
                wants_more = visit(&mapping, context);
            } else if (length < sizeof line - 1) {
                line[length++] = chunk[i];
            }
        }
    }
    SYSCALL(close, fd);
}

static bool keep_if_around(const struct mapping *mapping, void *context) {
    struct mapping *wanted = context;
    uint64_t address = wanted->start;
    if (mapping->start <= address && address < mapping->end)
        *wanted = *mapping;
    return mapping->end <= address;
}

bool mappings_find(uint64_t address, struct mapping *found) {
    *found = (struct mapping){.start = address};
    mappings_visit(keep_if_around, found);
    found->name = "";
    return found->end;
}
