/* Turns readings into the lines of `perf stat`: means, errors and the figures derived from them. */
#include "tools/cli/stat/stat.h"

#include "reports/base/text.h"
#include "tools/cli/stat/line.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

static bool is_counted(const struct stat_count *count) {
    return count->origin == STAT_SIMULATED || count->origin == STAT_REAL;
}

/* Returns the mean of any listed event that counts the same as the named one, or 0. */
static double mean_of(const struct stat_job *job, const struct figures *figures, const char *name) {
    const struct named_event *wanted = named_event_find(name);
    for (size_t i = 0; i < job->events.count; i++) {
        const struct named_event *event = job->events.items[i].event;
        const struct stat_count *count = &figures->row->counts[i];
        bool alike =
            event == wanted || (count->origin == STAT_SIMULATED && event->parts == wanted->parts &&
                                event->kind == wanted->kind);
        if (alike && is_counted(count))
            return (double)figures->means[i];
    }
    return 0;
}

static double simulated_ns(const struct stat_job *job, const struct figures *figures) {
    double rate = (double)job->cycles_per_second;
    return rate ? mean_of(job, figures, "cycles") * SECOND / rate : 0;
}

static bool is_clock(const struct named_event *event) {
    return event->parts == QUANTITY_BIT(QUANTITY_CPU_TIME);
}

static const char *unit_of(const struct named_event *event) {
    uint64_t times = QUANTITY_BIT(QUANTITY_USER_TIME) | QUANTITY_BIT(QUANTITY_SYSTEM_TIME) |
                     QUANTITY_BIT(QUANTITY_ELAPSED);
    return is_clock(event) ? "msec" : event->parts & times ? "ns" : "";
}

static struct derived rate(double count, double nanoseconds) {
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    struct derived derived = {count * SECOND / nanoseconds, units[0], 3, false};
    for (int i = 1; i < 4 && derived.value > 1000; i++) {
        derived.value /= 1000;
        derived.caption = units[i];
    }
    return derived;
}

static struct derived derive(const struct stat_job *job, const struct figures *figures, size_t i) {
    const struct named_event *event = job->events.items[i].event;
    const struct stat_count *count = &figures->row->counts[i];
    double value = (double)figures->means[i];
    if (!is_counted(count))
        return (struct derived){0};
    const struct stat_metric *metric = job->metrics[i] ? job->metrics[i] : metric_beside(event);
    double denominator = metric ? mean_of(job, figures, metric->denominator) : 0;
    if (metric && denominator)
        return (struct derived){value * metric->scale / denominator,
                                job->metrics[i] ? metric->name : metric->caption, 2,
                                metric->scale == 100};
    if (is_clock(event))
        return (struct derived){value / fmax(figures->elapsed_ns, 1), "CPUs utilized", 3, false};
    /* Real time is mostly the simulator's own, so the rates of simulated events are per simulated
     * second. */
    double time = count->origin == STAT_REAL ? mean_of(job, figures, "task-clock")
                                             : simulated_ns(job, figures);
    if (!time)
        return (struct derived){0};
    if (event == named_event_find("cycles"))
        return (struct derived){value / time, "GHz", 3, false};
    return rate(value, time);
}

static struct text_number value_text(const struct stat_job *job, const struct stat_count *count,
                                     uint64_t mean, size_t i) {
    bool grouped = job->format == STAT_TABLE && job->group_digits;
    struct text_number number;
    char *text = number.text;
    if (!is_counted(count)) {
        strcpy(text, count->origin == STAT_UNSUPPORTED ? "<not supported>" : "<not counted>");
    } else if (!is_clock(job->events.items[i].event)) {
        snprintf(text, sizeof number.text, "%" PRIu64 "%s", mean,
                 job->format == STAT_JSON ? ".000000" : "");
        number = grouped ? text_count(mean) : number;
    } else if (grouped) {
        uint64_t hundredths = (mean + 5000) / 10000;
        snprintf(text, sizeof number.text, "%.27s.%02d", text_count(hundredths / 100).text,
                 (int)(hundredths % 100));
    } else {
        snprintf(text, sizeof number.text, "%.*f", job->format == STAT_JSON ? 6 : 2,
                 (double)mean / 1e6);
    }
    return number;
}

static void add_native(const struct stat_job *job, struct line *line, size_t i) {
    const struct native_count *native = &job->comparison->counts[i];
    struct stat_count count = {.origin = native->source ? STAT_REAL : STAT_UNSUPPORTED};
    line->native_value = value_text(job, &count, native->value, i);
    line->native_source = native->source ? native->source : "";
    if (native->value && line->figures->row->counts[i].origin == STAT_SIMULATED)
        snprintf(line->difference.text, sizeof line->difference.text, "%+.2f%%",
                 100 * ((double)line->figures->means[i] / (double)native->value - 1));
}

static void print_line(const struct stat_job *job, const struct figures *figures, size_t i) {
    const struct stat_count *count = &figures->row->counts[i];
    const struct listed_event *listed = &job->events.items[i];
    double cpu_time = mean_of(job, figures, "task-clock");
    struct line line = {
        .figures = figures,
        .value = value_text(job, count, figures->means[i], i),
        .unit = unit_of(listed->event),
        .label = listed->label,
        .noise = figures->noises[i],
        .running_ns = is_counted(count) ? (uint64_t)(cpu_time ? cpu_time : figures->elapsed_ns) : 0,
        .running_percent = 100,
        .is_real = count->origin == STAT_REAL,
        .derived = derive(job, figures, i),
    };
    if (count->running_ns < count->enabled_ns) {
        line.running_ns = count->running_ns;
        line.running_percent = 100.0 * (double)count->running_ns / (double)count->enabled_ns;
    }
    if (job->comparison)
        add_native(job, &line, i);
    snprintf(line.thread, sizeof line.thread, "%s-%d", figures->row->name, figures->row->tid);
    stat_print_line(job, &line);
}

struct rank {
    uint64_t value;
    size_t row;
};

static int compare_ranks(const void *left, const void *right) {
    const struct rank *a = left, *b = right;
    return a->value != b->value ? COMPARE(b->value, a->value) : COMPARE(a->row, b->row);
}

/* Prints the lines event by event, and within an event the busiest thread first. */
static void print_lines(const struct stat_job *job, const struct figures *rows, size_t row_count) {
    struct rank *ranks = memory_allocate(row_count, sizeof *ranks);
    for (size_t i = 0; i < job->shown_count; i++) {
        for (size_t row = 0; row < row_count; row++)
            ranks[row] = (struct rank){rows[row].means[i], row};
        array_sort(ranks, row_count, sizeof *ranks, compare_ranks);
        for (size_t rank = 0; rank < row_count; rank++)
            print_line(job, &rows[ranks[rank].row], i);
    }
    free(ranks);
}

void stat_print_interval(struct stat_job *job, const struct stat_reading *reading) {
    enum { INTERVALS_PER_HEADING = 25 };
    if (job->format == STAT_TABLE && job->intervals_printed % INTERVALS_PER_HEADING == 0)
        fprintf(job->out, "#           time %s            counts unit events\n",
                job->per_thread ? "            comm-pid      " : "");
    job->intervals_printed++;

    struct stat_reading *printed = &job->printed;
    struct figures *rows = memory_allocate(reading->rows.count, sizeof *rows);
    size_t row_count = 0;
    while (printed->rows.count < reading->rows.count)
        ARRAY_PUSH(&printed->rows, (struct stat_row){0});
    for (size_t row = 0; row < reading->rows.count; row++) {
        struct stat_row *sum = &printed->rows.items[row], now = reading->rows.items[row];
        struct figures *figures = &rows[row_count];
        *figures =
            (struct figures){.row = sum,
                             .elapsed_ns = (double)(reading->elapsed_ns - printed->elapsed_ns),
                             .timestamp_ns = MAX(reading->elapsed_ns, 1)};
        bool moved = false;
        for (size_t i = 0; i < job->events.count; i++) {
            now.counts[i].value = MAX(now.counts[i].value, sum->counts[i].value);
            figures->means[i] = now.counts[i].value - sum->counts[i].value;
            moved |= figures->means[i] &&
                     job->events.items[i].event->parts != QUANTITY_BIT(QUANTITY_ELAPSED);
        }
        *sum = now;
        row_count += moved || !job->per_thread || usage_is_alive(now.tid);
    }
    printed->elapsed_ns = reading->elapsed_ns;
    printed->has_times = reading->has_times;
    printed->user_ns = reading->user_ns;
    printed->system_ns = reading->system_ns;
    print_lines(job, rows, row_count);
    fflush(job->out);
    free(rows);
}

/* Takes one value from each run, and gives their mean and its standard error. */
struct average {
    unsigned __int128 sum;
    double mean, squares;
    size_t count;
};

static void average_add(struct average *average, uint64_t value) {
    double step = (double)value - average->mean;
    average->sum += value;
    average->mean += step / (double)++average->count;
    average->squares += step * ((double)value - average->mean);
}

static double average_error(const struct average *average) {
    double count = (double)average->count;
    return count > 1 ? sqrt(average->squares / (count - 1) / count) : 0;
}

static double average_noise(const struct average *average) {
    return average->mean ? 100 * average_error(average) / average->mean : 0;
}

static void print_heading(const struct stat_job *job, size_t run_count) {
    FILE *out = job->out;
    const struct attachment *attachment = &job->attachment;
    fputs("\n Performance counter stats for ", out);
    if (attachment->targets.count) {
        fprintf(out, "%s id '", attachment->targets.items[0].is_process ? "process" : "thread");
        for (size_t i = 0; i < attachment->targets.count; i++)
            fprintf(out, "%s%d", i ? "," : "", attachment->targets.items[i].id);
    } else {
        for (char **word = job->command; *word; word++) {
            fputc(word == job->command ? '\'' : ' ', out);
            text_write_terminal(out, *word);
        }
    }
    if (run_count > 1)
        fprintf(out, "' (%zu runs):\n\n", run_count);
    else
        fputs("':\n\n", out);
    if (job->comparison)
        fprintf(out, "%18s %18s %8s\n", "under simprof", "native", "error");
}

static void print_times(const struct stat_job *job, const struct stat_reading *reading,
                        const struct average *elapsed, double simulated) {
    FILE *out = job->out;
    if (elapsed->count > 1) {
        double error = average_error(elapsed) / SECOND;
        int decimals = error > 0 ? (int)fmin(fmax(ceil(-log10(error)) + 2, 0), 9) : 9;
        fprintf(out, "\n %17.*f +- %.*f seconds time elapsed  ( +-%6.2f%% )\n", decimals,
                elapsed->mean / SECOND, decimals, error, average_noise(elapsed));
    } else {
        fprintf(out, "\n %17.9f seconds time elapsed\n", elapsed->mean / SECOND);
        if (reading->has_times)
            fprintf(out, "\n %17.9f seconds user\n %17.9f seconds sys\n",
                    (double)reading->user_ns / SECOND, (double)reading->system_ns / SECOND);
    }
    if (simulated)
        fprintf(out, "\n %17.9f seconds simulated\n", simulated / SECOND);
    if (elapsed->count == 1 && reading->has_times)
        fputc('\n', out);
    fputc('\n', out);
}

void stat_print_totals(const struct stat_job *job, const struct stat_reading *runs,
                       size_t run_count) {
    struct average elapsed = {0};
    for (size_t run = 0; run < run_count; run++)
        average_add(&elapsed, runs[run].elapsed_ns);
    size_t row_count = runs->rows.count;
    struct figures *rows = memory_allocate(row_count, sizeof *rows);
    double simulated = 0;
    for (size_t row = 0; row < row_count; row++) {
        struct figures *figures = &rows[row];
        *figures = (struct figures){
            .row = &runs->rows.items[row], .elapsed_ns = elapsed.mean, .has_noise = run_count > 1};
        for (size_t i = 0; i < job->events.count; i++) {
            struct average average = {0};
            for (size_t run = 0; run < run_count; run++)
                average_add(&average, runs[run].rows.items[row].counts[i].value);
            figures->means[i] = (uint64_t)((average.sum + run_count / 2) / MAX(run_count, 1));
            figures->noises[i] = average_noise(&average);
        }
        simulated += simulated_ns(job, figures);
    }
    if (job->format == STAT_TABLE)
        print_heading(job, run_count);
    print_lines(job, rows, row_count);
    if (job->format == STAT_TABLE)
        print_times(job, runs, &elapsed, simulated);
    if (job->format == STAT_TABLE && job->comparison)
        comparison_print_notes(job->comparison, &job->events, job->shown_count, job->out);
    free(rows);
}
