/* Gives each row of a validation its verdict, and the whole table an exit status; see findings.h.
 */
#include "tools/validate/findings.h"

#include <stdarg.h>
#include <string.h>

const char *findings_text(struct findings *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = memory_format_list(format, arguments);
    va_end(arguments);
    ARRAY_PUSH(&table->texts, text);
    return text;
}

char *row_name(const struct row *row) {
    return row->subject ? memory_format("%s:%s", row->event, row->subject)
                        : memory_copy_string(row->event);
}

double row_scale(const struct row *row) {
    return row->is_share ? 100 : row->reference.value;
}

struct row findings_judge(const struct findings *table, struct row row) {
    char *name = row_name(&row);
    if (row.is_share)
        row.tolerance = share_bound(row.value, row.reference.value, row.tolerance);
    const char *const from_general_to_particular[] = {row.event, name};
    for (size_t i = 0; i < 2; i++) {
        ARRAY_EACH (struct tolerance, tolerance, &table->tolerances) {
            if (strcmp(tolerance->name, from_general_to_particular[i]) == 0)
                row.tolerance = tolerance->percent;
        }
    }
    free(name);
    row.verdict = VERDICT_UNCHECKED;
    if (row.source && !row.is_too_weak)
        row.verdict = verdict_of(row.value, row.reference, row_scale(&row) * row.tolerance / 100);
    return row;
}

void findings_add(struct findings *table, struct row row) {
    ARRAY_PUSH(&table->events, findings_judge(table, row));
}

void findings_count_verdicts(const struct findings *table, size_t counts[VERDICT_COUNT]) {
    ARRAY_EACH (struct row, row, &table->events) {
        counts[row->verdict]++;
    }
    ARRAY_EACH (struct row, row, &table->counters) {
        counts[row->verdict]++;
    }
}

int findings_status(const struct findings *table) {
    size_t counts[VERDICT_COUNT] = {0};
    findings_count_verdicts(table, counts);
    if (counts[VERDICT_DISAGREE])
        return 1;
    return counts[VERDICT_AGREE] ? 0 : 2;
}

void findings_free(struct findings *table) {
    ARRAY_EACH (char *, text, &table->texts) {
        free(*text);
    }
    ARRAY_FREE(&table->texts);
    ARRAY_FREE(&table->events);
    ARRAY_FREE(&table->counters);
    ARRAY_FREE(&table->remarks);
    ARRAY_FREE(&table->tolerances);
}
