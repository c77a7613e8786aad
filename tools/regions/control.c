/* Does for one process what simprof control asks. The process is not stopped meanwhile. */
#include "reports/base/text.h"
#include "reports/record/live_bank.h"
#include "reports/record/tally.h"
#include "tools/regions/server.h"

#include <string.h>

enum { MAX_SHOWN_FRAMES = 200 };

static void print_title(FILE *out, const struct record *record) {
    char *command = record_command_line(record);
    fprintf(out, "PID %d: ", record->header.pid);
    text_write_terminal(out, command);
    free(command);
    fputc('\n', out);
}

static void print_status(FILE *out, const struct record *record) {
    uint32_t running = 0;
    for (uint32_t i = 0, count = record_thread_count(record); i < count; i++)
        running += !record->threads[i].finished && !record->threads[i].borrower_pid;
    fprintf(out, "  Instrumentation: %s\n  Threads: %u\n", record->header.is_stopped ? "off" : "on",
            running);
}

static bool is_in_list(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && !strncmp(list, name, length))
            return true;
    }
    return false;
}

/* An empty list of events stands for all. */
static bool print_counters(FILE *out, struct region_server *server, const struct record_file *file,
                           const char *events) {
    uint64_t totals[EVENT_COUNT];
    if (tally_totals(file, TALLY_ALL_BANKS, totals) != 0)
        return false;
    const char *name;
    enum event event;
    for (size_t i = 0; (name = builder_event(server->builder, i, &event)); i++)
        if (!*events || is_in_list(events, name))
            fprintf(out, "  %-6s %20s\n", name, text_count(totals[event]).text);
    return true;
}

static void print_stacks(FILE *out, struct region_server *server, const struct record_file *file) {
    for (uint32_t i = 0, count = record_thread_count(file->record); i < count; i++) {
        struct record_thread thread = RECORD_COPY(file->record->threads[i]);
        if (thread.finished)
            continue;
        thread.name[sizeof thread.name - 1] = 0;
        fprintf(out, "  Thread %d (", thread.tid);
        text_write_terminal(out, thread.name);
        fputs(")\n", out);
        struct tally_place functions[MAX_SHOWN_FRAMES];
        size_t depth = live_bank_stack(file, thread.bank, functions, MAX_SHOWN_FRAMES);
        for (size_t frame = 0; frame < depth; frame++) {
            fprintf(out, "    [%2zu] ", frame);
            text_write_terminal(out, region_server_name(server, file, functions[frame]));
            fputc('\n', out);
        }
        if (depth == MAX_SHOWN_FRAMES)
            fputs("    ...\n", out);
        if (!depth && file->record->header.is_stopped)
            fputs("    no stack is kept while instrumentation is off\n", out);
    }
}

static bool dump(FILE *out, struct region_server *server, const struct record_file *file,
                 const char *label) {
    char *trigger = memory_format("dump%s%s", *label ? " " : "", label);
    char *path = server->dump(server->context, file, trigger);
    bool is_written = path != NULL;
    fputs(is_written ? "  Wrote " : "  The dump could not be written", out);
    text_write_terminal(out, is_written ? path : "");
    fputc('\n', out);
    free(path);
    free(trigger);
    return is_written;
}

bool control_serve(struct region_server *server, const struct record_file *file,
                   const struct region_request *request, FILE *out) {
    print_title(out, file->record);
    switch (request->operation) {
    case CONTROL_START:
    case CONTROL_STOP:
        __atomic_store_n(&file->record->header.is_stopped, request->operation == CONTROL_STOP,
                         __ATOMIC_SEQ_CST);
        live_bank_wake_all(file);
        print_status(out, file->record);
        return true;
    case CONTROL_STATUS:
        print_status(out, file->record);
        return true;
    case CONTROL_COUNTERS:
        print_status(out, file->record);
        return print_counters(out, server, file, request->text);
    case CONTROL_STACKS:
        print_stacks(out, server, file);
        return true;
    case CONTROL_DUMP:
        return dump(out, server, file, request->text);
    case CONTROL_ZERO:
        region_server_zero(server, file);
        fputs("  Zeroed\n", out);
        return true;
    default:
        return false;
    }
}
