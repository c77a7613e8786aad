/* The guest shares the terminal, so the progress line takes the last row and lets the guest's
 * output scroll above it. It keeps away from background jobs and from programs that draw for
 * themselves. */
#include "tools/collector/progress.h"

#include "reports/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

enum { TICK_MS = 250, TICKS_PER_SECOND = 1000 / TICK_MS, FIRST_TICK = TICKS_PER_SECOND };
enum { FEWEST_ROWS = 4, USUAL_COLUMNS = 80 };

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define MAKE_ROOM_BELOW "\033D\033[A"
#define SCROLL_ROWS_UP_TO "\033[1;%dr"
#define SCROLL_ALL_ROWS "\033[r"
#define GO_TO_ROW "\033[%d;1H"
#define ERASE_REST "\033[K"

/* Returns how many threads are alive. */
static unsigned add_instructions(const struct record *record, uint64_t *instructions) {
    uint32_t count = record_thread_count(record);
    unsigned alive = 0;
    for (uint32_t i = 0; i < count; i++) {
        *instructions += record->threads[i].totals[EVENT_IR];
        alive += !record->threads[i].finished && !record->threads[i].borrower_pid;
    }
    return alive;
}

static void record_ended(void *context, const struct record_file *file, bool ran) {
    struct progress *progress = context;
    if (ran)
        add_instructions(file->record, &progress->ended_instructions);
}

static void hide(void *context) {
    struct progress *progress = context;
    if (progress->rows)
        fprintf(stderr, SAVE_CURSOR SCROLL_ALL_ROWS GO_TO_ROW ERASE_REST RESTORE_CURSOR,
                progress->rows);
    else if (progress->is_shown)
        fputs("\r" ERASE_REST, stderr);
    progress->is_shown = false;
    progress->rows = 0;
}

static void show(struct progress *progress, const char *line) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int width = (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1;
    if (progress->rows != size.ws_row && progress->rows)
        hide(progress);
    progress->is_shown = true;
    if (size.ws_row < FEWEST_ROWS) {
        fprintf(stderr, "\r%.*s" ERASE_REST "\r", width, line);
        return;
    }
    if (!progress->rows)
        fprintf(stderr, MAKE_ROOM_BELOW SAVE_CURSOR SCROLL_ROWS_UP_TO RESTORE_CURSOR,
                size.ws_row - 1);
    progress->rows = size.ws_row;
    fprintf(stderr, SAVE_CURSOR GO_TO_ROW "%.*s" ERASE_REST RESTORE_CURSOR, size.ws_row, width,
            line);
}

static bool terminal_is_free(void) {
    struct termios modes;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground < 0 || foreground == getpgrp()) && tcgetattr(STDERR_FILENO, &modes) == 0 &&
           modes.c_lflag & ICANON;
}

static void tick(void *context) {
    struct progress *progress = context;
    uint64_t instructions = progress->ended_instructions;
    unsigned threads = 0, processes = 0;
    for (const struct record_file *file; (file = collector_record(progress->collector, processes));
         processes++)
        threads += add_instructions(file->record, &instructions);
    uint64_t recent = instructions - progress->shown_instructions;
    progress->shown_instructions = instructions;
    if (++progress->ticks < FIRST_TICK)
        return;
    if (!terminal_is_free()) {
        hide(progress);
        return;
    }
    unsigned seconds = progress->ticks / TICKS_PER_SECOND;
    char line[256];
    snprintf(line, sizeof line, "simprof: %u:%02u  %s instructions  %s M/s  %u thread%s",
             seconds / 60, seconds % 60, text_count(instructions).text,
             text_count(recent * TICKS_PER_SECOND / 1000000).text, threads,
             threads == 1 ? "" : "s");
    if (processes > 1)
        snprintf(line + strlen(line), sizeof line - strlen(line), " in %u processes", processes);
    show(progress, line);
}

void progress_attach(struct progress *progress, struct collector *collector) {
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    *progress = (struct progress){.collector = collector};
    collector_observe(collector, &(struct collector_observer){.context = progress,
                                                              .record_ended = record_ended,
                                                              .tick = tick,
                                                              .tick_ms = TICK_MS,
                                                              .yield_terminal = hide});
}
