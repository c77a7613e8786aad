/* Prints one line of counts as `perf stat` does, with the same columns, CSV fields and JSON
 * keys. */
#include "tools/cli/stat/line.h"

#include "reports/base/json.h"

#include <inttypes.h>
#include <string.h>

enum { METRIC_WIDTH = 35, CAPTION_WIDTH = 23 };

static void print_table_line(const struct stat_job *job, const struct line *line) {
    FILE *out = job->out;
    const struct figures *figures = line->figures;
    const struct derived *derived = &line->derived;
    if (figures->timestamp_ns)
        fprintf(out, "%16.9f ", (double)figures->timestamp_ns / SECOND);
    if (job->per_thread) {
        char *name = text_printable(figures->row->name);
        fprintf(out, "%16s-%-8d ", name, figures->row->tid);
        free(name);
    }
    char *label = text_printable(line->label);
    fprintf(out, "%18s ", line->value.text);
    if (job->comparison)
        fprintf(out, "%18s %8s ", line->native_value.text, line->difference.text);
    fprintf(out, "%-4s %-32s", line->unit, label);
    free(label);
    if (!derived->caption)
        fprintf(out, "%*s", METRIC_WIDTH, "");
    else if (derived->decimals == 3)
        fprintf(out, " # %8.3f %-*s", derived->value, CAPTION_WIDTH, derived->caption);
    else
        fprintf(out, " # %7.2f%c %-*s", derived->value, derived->is_percentage ? '%' : ' ',
                CAPTION_WIDTH, derived->caption);
    if (line->noise)
        fprintf(out, "  ( +-%6.2f%% )", line->noise);
    if (line->running_percent < 100)
        fprintf(out, "  (%.2f%%)", line->running_percent);
    fputs(line->is_real ? "  (real)\n" : "\n", out);
}

/* perf quotes nothing, so its parsers split at every separator. A name must not add a field. */
static void print_thread_field(const struct stat_job *job, const char *thread) {
    char *text = text_printable(thread);
    for (char *at = text; (at = strstr(at, job->separator)); at += strlen(job->separator))
        memset(at, *job->separator == '_' ? '.' : '_', strlen(job->separator));
    text_write_csv(job->out, text);
    fputs(job->separator, job->out);
    free(text);
}

static void print_csv_line(const struct stat_job *job, const struct line *line) {
    FILE *out = job->out;
    const char *separator = job->separator;
    const struct derived *derived = &line->derived;
    if (line->figures->timestamp_ns)
        fprintf(out, "%16.9f%s", (double)line->figures->timestamp_ns / SECOND, separator);
    else if (job->interval_ms)
        fprintf(out, "%16s%s", "summary", separator);
    if (job->per_thread)
        print_thread_field(job, line->thread);
    fprintf(out, "%s%s%s%s%s%s", line->value.text, separator, line->unit, separator, line->label,
            separator);
    if (line->figures->has_noise)
        fprintf(out, "%.2f%%%s", line->noise, separator);
    fprintf(out, "%" PRIu64 "%s%.2f%s", line->running_ns, separator, line->running_percent,
            separator);
    if (derived->caption)
        fprintf(out, "%.*f", derived->decimals, derived->value);
    fprintf(out, "%s%s", separator, derived->caption ? derived->caption : "");
    if (job->comparison)
        fprintf(out, "%s%s%s%s", separator, line->native_value.text, separator,
                line->native_source);
    fputc('\n', out);
}

static void print_json_line(const struct stat_job *job, const struct line *line) {
    struct json json = {.out = job->out, .spacing = JSON_AS_PERF};
    json_open(&json, NULL, '{');
    if (line->figures->timestamp_ns)
        json_real(&json, "interval", "%.9f", (double)line->figures->timestamp_ns / SECOND);
    if (job->per_thread)
        json_text(&json, "thread", line->thread);
    json_literal(&json, "counter-value", line->value.text);
    json_literal(&json, "unit", line->unit);
    json_text(&json, "event", line->label);
    if (job->comparison) {
        json_literal(&json, "native-value", line->native_value.text);
        json_literal(&json, "native-source", line->native_source);
    }
    if (line->figures->has_noise)
        json_real(&json, "variance", "%.2f", line->noise);
    json_unsigned(&json, "event-runtime", line->running_ns);
    json_real(&json, "pcnt-running", "%.2f", line->running_percent);
    json_real(&json, "metric-value", "%f", line->derived.value);
    json_literal(&json, "metric-unit", line->derived.caption ? line->derived.caption : "");
    json_finish(&json, '}');
}

void stat_print_line(const struct stat_job *job, const struct line *line) {
    (job->format == STAT_TABLE ? print_table_line
     : job->format == STAT_CSV ? print_csv_line
                               : print_json_line)(job, line);
}
