/* Maps the tables of a record, and checks its header. The tally reads the counter banks. */
#include "reports/record/record_file.h"

#include "reports/base/check.h"
#include "reports/base/helper.h"
#include "reports/base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MANY_BLOCKS = 20000 };

#define NS_PER_SECOND UINT64_C(1000000000)

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

int record_file_open(struct record_file *file, int fd) {
    void *tables = mmap(NULL, sizeof(struct record), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (tables == MAP_FAILED) {
        int error = -errno;
        close(fd);
        return error;
    }
    *file = (struct record_file){.fd = fd,
                                 .record = tables,
                                 .opened_ns = now_ns(),
                                 .is_damaged = memory_allocate(1, sizeof(bool))};
    return 0;
}

static void release(void *context) {
    const struct record_file *file = context;
    munmap(file->record, sizeof(struct record));
    close(file->fd);
    free(file->is_damaged);
}

/* The kernel takes milliseconds to free a large record, so another core does that. */
void record_file_close(struct record_file *file) {
    static struct helper helper;
    static struct record_file closing;
    CHECK(file->record);
    if (file->record->header.block_count < MANY_BLOCKS) {
        release(file);
    } else {
        helper_wait(&helper);
        closing = *file;
        helper_start(&helper, release, &closing);
    }
    *file = (struct record_file){.fd = -1};
}

void record_file_write_header(const struct record_file *file) {
    file->record->header = (struct record_header){.magic = RECORD_MAGIC,
                                                  .model = file->model,
                                                  .id = file->id,
                                                  .origin_id = file->origin_id,
                                                  .from_exec = file->from_exec};
}

void record_file_mark_damaged(const struct record_file *file) {
    __atomic_store_n(file->is_damaged, true, __ATOMIC_RELAXED);
}

static bool header_is_sound(const struct record_file *file) {
    struct record_header header = RECORD_COPY(file->record->header);
    return header.magic == RECORD_MAGIC && header.state <= RECORD_ABANDONED &&
           header.model == file->model && header.id == file->id &&
           header.origin_id == file->origin_id && header.from_exec == file->from_exec &&
           header.pid >= 0 && header.module_count <= RECORD_MAX_MODULES &&
           header.function_count <= RECORD_MAX_FUNCTIONS &&
           header.block_count <= RECORD_MAX_BLOCKS &&
           header.instruction_count <= RECORD_MAX_INSTRUCTIONS &&
           header.cell_count <= RECORD_MAX_CELLS && header.arc_count <= RECORD_MAX_ARCS &&
           header.route_count <= RECORD_MAX_ROUTES && header.thread_count <= RECORD_MAX_THREADS &&
           header.bank_count <= RECORD_MAX_BANKS && header.text_size <= RECORD_MAX_TEXT &&
           header.python_function_count <= RECORD_MAX_PYTHON_FUNCTIONS &&
           header.region_count <= RECORD_MAX_REGIONS &&
           record_checked_text(header.arguments).size == header.arguments.size;
}

bool record_file_is_damaged(const struct record_file *file) {
    return __atomic_load_n(file->is_damaged, __ATOMIC_RELAXED) || !header_is_sound(file);
}

/* The clock is the one measure of a run that the program cannot overwrite. The fastest event is a
 * string instruction's access to a byte, of which a core makes about a hundred in a nanosecond. */
uint64_t record_file_count_limit(const struct record_file *file) {
    enum { MOST_PER_NS = 1024 };
    const uint64_t longest_ns = (UINT64_C(1) << 62) / MOST_PER_NS;
    uint64_t age_ns = now_ns() - file->opened_ns + NS_PER_SECOND;
    return (age_ns < longest_ns ? age_ns : longest_ns) * MOST_PER_NS;
}

char *record_string(const struct record *record, struct record_text text) {
    text = record_checked_text(text);
    return memcpy(memory_allocate(text.size + 1, 1), record_text(record, text), text.size);
}

char *record_command_line(const struct record *record) {
    struct record_text arguments = record_checked_text(record->header.arguments);
    char *command = record_string(record, arguments);
    for (size_t i = 0; i + 1 < arguments.size; i++)
        if (!command[i])
            command[i] = ' ';
    return command;
}
