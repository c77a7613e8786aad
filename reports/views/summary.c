/* Prints the end of a run; see summary.h. */
#include "reports/views/summary.h"

#include "reports/views/data_view.h"
#include "reports/views/prose.h"
#include "reports/views/time_text.h"

#include <string.h>

enum { NUMBER_WIDTH = 16, WIDEST_LINE = 120 };
#define LONG_RUN UINT64_C(3000000000) /* instructions for each process */

static size_t line_width(FILE *out) {
    size_t width = terminal_width(out);
    return width > WIDEST_LINE ? WIDEST_LINE : width < 60 ? 60 : width;
}

static void print_padded(FILE *out, char *fitted, size_t width) {
    size_t used = text_width(fitted);
    fprintf(out, "%s%*s", fitted, (int)(width > used ? width - used : 0), "");
    free(fitted);
}

static void print_heading(FILE *out, const struct summary *summary) {
    const struct profile *profile = summary->profile;
    fprintf(out, "\n%ssimprof: ", terminal_style(out, TERMINAL_BOLD));
    print_padded(
        out,
        text_fit(profile_text(profile, profile->command), line_width(out) - strlen("simprof: ")),
        0);
    fprintf(out, "%s\n", terminal_style(out, TERMINAL_PLAIN));
    uint32_t processes = summary->totals->processes, threads = summary->totals->threads;
    fprintf(out, "%u process%s, %u thread%s.", processes, processes == 1 ? "" : "es", threads,
            threads == 1 ? "" : "s");
    const char *cpu = profile_note(profile, PROFILE_NOTE_CPU);
    if (summary->model != MODEL_COUNT && cpu) {
        fputs(" Simulated CPU: ", out);
        text_write_terminal(out, cpu);
        fputc('.', out);
    }
    if (profile_find_event(profile, "Time") < 0)
        fputs(" Kernel time is not included.", out);
    const char *caches = profile_note(profile, PROFILE_NOTE_CACHES);
    if (caches) {
        fputs("\nSimulated caches: ", out);
        text_write_terminal(out, caches);
        fputc('.', out);
    }
    fputs("\n\n", out);
}

static void print_count(FILE *out, uint64_t count, const char *what) {
    fprintf(out, "%*s  %s\n", NUMBER_WIDTH, text_count(count).text, what);
}

static void print_share(FILE *out, uint64_t count, const char *what, uint64_t whole,
                        const char *of_what) {
    if (!whole)
        print_count(out, count, what);
    else
        fprintf(out, "%*s  %-24s%7s of %s\n", NUMBER_WIDTH, text_count(count).text, what,
                text_percent(count, whole).text, of_what);
}

static void print_exact_counters(FILE *out, const uint64_t *events) {
    print_count(out, events[EVENT_IR], "instructions");
    print_count(out, events[EVENT_DR], "data reads");
    print_count(out, events[EVENT_DW], "data writes");
    print_count(out, events[EVENT_BC], "conditional branches");
    print_count(out, events[EVENT_BI], "indirect branches");
}

static void print_simulated_counters(FILE *out, const uint64_t *events) {
    uint64_t instructions = events[EVENT_IR], cycles = events[EVENT_CYCLES];
    uint64_t accesses = events[EVENT_DR] + events[EVENT_DW];
    uint64_t data_misses = events[EVENT_D1MR] + events[EVENT_D1MW];
    uint64_t branches = events[EVENT_BC] + events[EVENT_BI];
    print_count(out, cycles, "cycles");
    fprintf(out, "%*s  %-24s%6.2f  per cycle\n", NUMBER_WIDTH, text_count(instructions).text,
            "instructions", cycles ? (double)instructions / (double)cycles : 0);
    print_share(out, accesses, "data accesses", instructions, "instructions");
    print_share(out, data_misses, "L1 data misses", accesses, "data accesses");
    print_share(out, events[EVENT_I1MR], "L1 instruction misses", instructions, "instructions");
    print_share(out, events[EVENT_ILMR] + events[EVENT_DLMR] + events[EVENT_DLMW],
                "last-level misses", data_misses + events[EVENT_I1MR], "L1 misses");
    print_share(out, events[EVENT_BCM] + events[EVENT_BIM], "mispredictions", branches,
                "conditional and indirect branches");
    if (events[EVENT_COH])
        print_share(out, events[EVENT_COH], "lines from other cores", accesses, "data accesses");
}

static double timed_cycles(const uint64_t *events) {
    double timed = 0;
    for (unsigned event = EVENT_RETIRING; event <= EVENT_CORE_BOUND; event++)
        timed += (double)events[event];
    return timed;
}

static void print_top_down(FILE *out, const uint64_t *events) {
    static const struct {
        enum event event;
        const char *name;
    } causes[] = {
        {EVENT_RETIRING, "retiring"},   {EVENT_BAD_SPECULATION, "bad speculation"},
        {EVENT_FRONT_END, "front end"}, {EVENT_MEMORY_BOUND, "memory"},
        {EVENT_CORE_BOUND, "core"},
    };
    size_t count = LENGTH_OF(causes);
    double timed = timed_cycles(events);
    if (timed == 0)
        return;
    fputs("Cycles:", out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, " %.0f%% %s%s", 100 * (double)events[causes[i].event] / timed, causes[i].name,
                i + 1 < count ? "," : "\n");
}

/* Names what the model is known to get least right, if the run has much of it. The limits pick out
 * the accuracy benchmark's worst tuning programs. */
static void print_doubts(FILE *out, const struct summary *summary) {
    enum { FEWEST_CYCLES = 50000000, CYCLES_PER_L3_HIT = 2000, CYCLES_PER_KERNEL_ENTRY = 20000 };
    const uint64_t *events = summary->totals->events;
    uint64_t cycles = events[EVENT_CYCLES];
    if (cycles < FEWEST_CYCLES)
        return;
    double l3_hits = (double)events[EVENT_L2_READ_MISSES] - (double)events[EVENT_DLMR];
    if (summary->shares_l3 && l3_hits * CYCLES_PER_L3_HIT > (double)cycles &&
        (double)events[EVENT_MEMORY_BOUND] > 0.15 * timed_cycles(events))
        print_wrapped(out, TERMINAL_PLAIN,
                      "Cycles are rough: this run leans on an L3 that other tenants share, so "
                      "its native time varies with their load.");
    else if (events[EVENT_FAULTS] + events[EVENT_SYSCALLS] / 10 > cycles / CYCLES_PER_KERNEL_ENTRY)
        print_wrapped(out, TERMINAL_PLAIN,
                      "Cycles may be low: this run often enters the kernel, whose effect on the "
                      "caches is mostly not simulated.");
}

void summary_rank(struct summary *summary) {
    summary_tables_prepare(&summary->tables, summary->profile);
}

/* A run that was measured only in part has no run time, so the sum over its threads stands in. */
static void print_time(FILE *out, const struct profile *profile) {
    struct time_split threads = time_of_threads(profile), split = threads;
    bool has_run_time = time_of_run(profile, &split);
    if (!time_split_total(split))
        return;
    char *text = time_split_text(split);
    print_wrapped(out, TERMINAL_BOLD, "Estimated native %s %s",
                  has_run_time ? "run time" : "time of all threads", text);
    free(text);
    uint64_t busy = cost_add(threads.user, threads.kernel);
    if (busy / 11 > time_split_total(split) / 10)
        print_wrapped(out, TERMINAL_PLAIN, "Together, the threads compute for %s",
                      text_duration(busy).text);
}

/* Prints a path quoted, so that the line can be pasted into a shell. */
static void print_path(FILE *out, const char *path) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+,:@%=";
    const char *quote = path[strspn(path, plain)] ? "'" : "";
    char *printable = text_printable(path);
    fprintf(out, "%s%s", quote, *path == '-' ? "./" : "");
    for (const char *c = printable; *c; c++) {
        if (*c == '\'')
            fputs("'\\'", out);
        fputc(*c, out);
    }
    fputs(quote, out);
    free(printable);
}

static void print_ending(FILE *out, const struct summary *summary) {
    fputc('\n', out);
    const char *lost = profile_note(summary->profile, PROFILE_NOTE_NO_SYMBOLS);
    if (lost) {
        fputs("No symbols: ", out);
        print_padded(out, text_fit(lost, 3 * line_width(out)), 0);
        fputs(".\n", out);
    }
    if (summary->could_be_faster &&
        summary->totals->events[EVENT_IR] >= LONG_RUN * summary->totals->processes)
        fputs("For a run this long, --model=fast estimates the same events in about a third of the "
              "time.\n",
              out);
    if (!summary->path)
        return;
    if (summary->file_count > 1)
        fprintf(out, "Wrote %zu profiles. Open the first with one of:\n", summary->file_count);
    else
        fputs("Open the profile with one of:\n", out);
    static const char *const viewers[] = {"simprof report", "kcachegrind"};
    for (size_t i = 0; i < LENGTH_OF(viewers); i++) {
        fprintf(out, "  %s ", viewers[i]);
        print_path(out, summary->path);
        fputc('\n', out);
    }
}

void summary_print(FILE *out, const struct summary *summary) {
    const uint64_t *events = summary->totals->events;
    print_heading(out, summary);
    (summary->model == MODEL_COUNT ? print_exact_counters : print_simulated_counters)(out, events);
    print_count(out, events[EVENT_SYSCALLS], "system calls");
    struct metric faults;
    if (!summary->page_faults) /* the kernel does not count them */
        fprintf(out, "%*s  page faults\n", NUMBER_WIDTH, "unknown");
    else if (metric_find(summary->profile, "Faults", &faults))
        print_count(out, metric_total(summary->profile, &faults), "page faults");
    else
        print_count(out, summary->page_faults, "page faults, simprof's own included");
    if (summary->model != MODEL_COUNT || summary->totals->threads > 1)
        fputc('\n', out);
    if (summary->model != MODEL_COUNT) {
        print_top_down(out, events);
        print_doubts(out, summary);
    }
    print_time(out, summary->profile);
    summary_print_owners(out, &summary->tables);
    summary_print_functions(out, &summary->tables);
    if (profile_has_data(summary->profile))
        data_view_print_summary(summary->profile, out);
    print_ending(out, summary);
}
