/* Maps the tables of a record. The counter banks behind them are read by the tally. */
#include "reports/record/tally.h"

#include "reports/base/helper.h"
#include "reports/base/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MANY_BLOCKS = 20000 };

int record_file_open(struct record_file *file, int fd) {
    void *tables = mmap(NULL, sizeof(struct record), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (tables == MAP_FAILED) {
        int error = -errno;
        close(fd);
        return error;
    }
    *file = (struct record_file){.fd = fd, .record = tables};
    return 0;
}

static void release(void *context) {
    const struct record_file *file = context;
    munmap(file->record, sizeof(struct record));
    close(file->fd);
}

/* The kernel takes milliseconds to free a large record, so another core does that. */
void record_file_close(struct record_file *file) {
    static struct helper helper;
    static struct record_file closing;
    if (file->record->header.block_count < MANY_BLOCKS) {
        release(file);
    } else {
        helper_wait(&helper);
        closing = *file;
        helper_start(&helper, release, &closing);
    }
    *file = (struct record_file){.fd = -1};
}

char *record_command_line(const struct record *record) {
    struct record_text arguments = record_checked_text(record->header.arguments);
    char *command = memory_allocate(arguments.size + 1, 1);
    memcpy(command, record_text(record, arguments), arguments.size);
    for (size_t i = 0; i + 1 < arguments.size; i++)
        if (!command[i])
            command[i] = ' ';
    return command;
}
