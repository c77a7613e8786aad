/* The banner, and the table of totals at the end; see log.h. */
#include "tools/valgrind/log.h"

#include "reports/base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* Two counts that are printed side by side: reads and writes, or conditional and indirect
 * branches. */
struct pair {
    uint64_t first, second;
};

struct table {
    struct log log;
    const struct profile *profile;
    const uint64_t *totals;
    int widths[3];
};

void log_line(struct log log, const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text = memory_format_list(format, values);
    va_end(values);
    fprintf(log.out, "==%d== ", log.pid);
    text_write_terminal(log.out, text);
    fputc('\n', log.out);
    free(text);
}

static void skip_line(struct log log) {
    log_line(log, "%s", "");
}

void log_banner(struct log log, const struct valgrind_flags *flags, const char *command,
                pid_t parent) {
    log_line(log, "%s, as simulated by simprof " SIMPROF_VERSION,
             flags->is_cachegrind ? "Cachegrind" : "Callgrind");
    log_line(log, "Command: %s", command);
    if (flags->log_file)
        log_line(log, "Parent PID: %d", parent);
    skip_line(log);
}

static uint64_t total_of(const struct table *table, const char *event) {
    int index = profile_find_event(table->profile, event);
    return index < 0 ? 0 : table->totals[index];
}

static struct pair pair_of(const struct table *table, const char *first, const char *second) {
    return (struct pair){total_of(table, first), total_of(table, second)};
}

static int width_of(uint64_t value) {
    int width = (int)strlen(text_count(value).text);
    return width < 6 ? 6 : width;
}

static void put_count(const struct table *table, const char *label, uint64_t value) {
    log_line(table->log, "%-14s %*s", label, table->widths[0], text_count(value).text);
}

static void put_rate(const struct table *table, const char *label, uint64_t part, uint64_t whole) {
    log_line(table->log, "%-14s %*.2f%%", label, table->widths[0] - 1, percent_of(part, whole));
}

static void put_pair(const struct table *table, const char *label, struct pair pair,
                     bool is_branches) {
    log_line(table->log, "%-14s %*s  (%*s %s + %*s %s)", label, table->widths[0],
             text_count(pair.first + pair.second).text, table->widths[1],
             text_count(pair.first).text, is_branches ? "cond" : "rd  ", table->widths[2],
             text_count(pair.second).text, is_branches ? "ind" : "wr");
}

static void put_rates(const struct table *table, const char *label, struct pair part,
                      struct pair whole) {
    log_line(table->log, "%-14s %*.1f%% (%*.1f%%     + %*.1f%%  )", label, table->widths[0],
             percent_of(part.first + part.second, whole.first + whole.second), table->widths[1],
             percent_of(part.first, whole.first), table->widths[2],
             percent_of(part.second, whole.second));
}

static void put_caches(const struct table *table) {
    uint64_t fetches = total_of(table, "Ir"), first = total_of(table, "I1mr"),
             last = total_of(table, "ILmr");
    struct pair data = pair_of(table, "Dr", "Dw"), data_first = pair_of(table, "D1mr", "D1mw"),
                data_last = pair_of(table, "DLmr", "DLmw"),
                all_last = {last + data_last.first, data_last.second};
    put_count(table, "I1  misses:", first);
    put_count(table, "LLi misses:", last);
    put_rate(table, "I1  miss rate:", first, fetches);
    put_rate(table, "LLi miss rate:", last, fetches);
    skip_line(table->log);
    put_pair(table, "D   refs:", data, false);
    put_pair(table, "D1  misses:", data_first, false);
    put_pair(table, "LLd misses:", data_last, false);
    put_rates(table, "D1  miss rate:", data_first, data);
    put_rates(table, "LLd miss rate:", data_last, data);
    skip_line(table->log);
    put_pair(table, "LL refs:", (struct pair){first + data_first.first, data_first.second}, false);
    put_pair(table, "LL misses:", all_last, false);
    put_rates(table, "LL miss rate:", all_last, (struct pair){fetches + data.first, data.second});
}

static void put_branches(const struct table *table) {
    struct pair branches = pair_of(table, "Bc", "Bi"), missed = pair_of(table, "Bcm", "Bim");
    skip_line(table->log);
    put_pair(table, "Branches:", branches, true);
    put_pair(table, "Mispredicts:", missed, true);
    put_rates(table, "Mispred rate:", missed, branches);
}

static void put_collected(const struct table *table) {
    const struct profile *profile = table->profile;
    size_t count = profile->event_count;
    fprintf(table->log.out, "==%d== Events    :", table->log.pid);
    for (size_t i = 0; i < count; i++)
        fprintf(table->log.out, " %s", profile_text(profile, profile->events[i].name));
    while (count > 1 && !table->totals[count - 1])
        count--;
    fprintf(table->log.out, "\n==%d== Collected :", table->log.pid);
    for (size_t i = 0; i < count; i++)
        fprintf(table->log.out, " %" PRIu64, table->totals[i]);
    fputc('\n', table->log.out);
    skip_line(table->log);
}

void log_totals(struct log log, const struct valgrind_flags *flags, const struct profile *profile,
                const uint64_t *totals) {
    struct table table = {log, profile, totals, {0}};
    table.widths[0] = width_of(total_of(&table, "Ir"));
    table.widths[1] = width_of(total_of(&table, "Dr") | total_of(&table, "Bc"));
    table.widths[2] = width_of(total_of(&table, "Dw") | total_of(&table, "Bi"));
    skip_line(log);
    if (!flags->is_cachegrind)
        put_collected(&table);
    put_count(&table, "I   refs:", total_of(&table, "Ir"));
    if (flags->simulates_caches)
        put_caches(&table);
    if (flags->simulates_branches)
        put_branches(&table);
}
