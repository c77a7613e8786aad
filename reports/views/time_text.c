/* Formats durations; see time_text.h. */
#include "reports/views/time_text.h"

struct text_number text_duration(uint64_t nanoseconds) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    if (!nanoseconds)
        return text_count(0);
    double scaled = (double)nanoseconds;
    size_t unit = 0;
    for (; scaled >= 999.5 && unit + 1 < LENGTH_OF(units); unit++)
        scaled /= 1000;
    struct text_number number;
    snprintf(number.text, sizeof number.text, "%.*f %s",
             unit ? (scaled < 99.95) + (scaled < 9.995) : 0, scaled, units[unit]);
    return number;
}

struct text_number text_cost(const struct metric *metric, uint64_t cost) {
    return metric->is_duration ? text_duration(cost) : text_count(cost);
}

char *time_split_text(struct time_split split) {
    uint64_t total = time_split_total(split);
    return memory_format("%s: %.0f%% user code, %.0f%% kernel, %.0f%% waiting",
                         text_duration(total).text, percent_of(split.user, total),
                         percent_of(split.kernel, total), percent_of(split.waiting, total));
}
