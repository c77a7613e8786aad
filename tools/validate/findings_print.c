/* Prints the rows of a validation, as a table for people or as JSON; see findings.h. */
#include "tools/validate/findings.h"

#include "reports/base/text.h"
#include "reports/base/text_terminal.h"

#include <math.h>
#include <string.h>

enum { NAME_COLUMNS = 34 };

/* NAN stands for a figure that does not exist, here and below. */
static double in_percent(const struct row *row, double amount) {
    if (!row->source || (row_scale(row) == 0 && amount != 0))
        return NAN;
    return amount == 0 ? 0 : 100 * amount / row_scale(row);
}

static double error_of(const struct row *row) {
    return in_percent(row, row->value - row->reference.value);
}

static double noise_of(const struct row *row) {
    return row->runs > 1 || row->reference.noise > 0 ? in_percent(row, row->reference.noise) : NAN;
}

static struct text_number value_text(const struct row *row, double value) {
    struct text_number number = text_count((uint64_t)llround(value));
    if (row->is_share)
        snprintf(number.text, sizeof number.text, "%.1f%%", value);
    else if (row->is_duration)
        snprintf(number.text, sizeof number.text, "%.1f ms", value / 1e6);
    return number;
}

static struct text_number percent_text(const struct row *row, double percent, bool with_sign) {
    struct text_number number = {"-"};
    if (percent == 0)
        strcpy(number.text, "0");
    else if (!isnan(percent))
        snprintf(number.text, sizeof number.text, with_sign ? "%+.*f%s" : "%.*f%s",
                 fabs(percent) < 1 && !row->is_share ? 2 : 1, percent, row->is_share ? "pp" : "%");
    return number;
}

/* A difference too small for two decimals is shown as a count. */
static struct text_number error_text(const struct row *row) {
    struct text_number number = percent_text(row, error_of(row), true);
    if (!row->is_share && error_of(row) != 0 && fabs(error_of(row)) < 0.01)
        snprintf(number.text, sizeof number.text, "%+.0f", row->value - row->reference.value);
    return number;
}

typedef ARRAY(const char *) footnotes;

static size_t footnote_number(footnotes *notes, const char *note) {
    for (size_t i = 0; i < notes->count; i++)
        if (strcmp(notes->items[i], note) == 0)
            return i + 1;
    ARRAY_PUSH(notes, note);
    return notes->count;
}

static void print_row(const struct row *row, size_t name_width, footnotes *notes, FILE *out) {
    static const enum terminal_style styles[] = {TERMINAL_DIM, TERMINAL_GREEN, TERMINAL_RED,
                                                 TERMINAL_YELLOW};
    char *whole_name = row_name(row);
    char *name = text_fit_name(whole_name, name_width);
    fprintf(out, "%s%*s %14s %14s%c %8s %7s %7s  %-12s %s%s%s", name,
            (int)(name_width - text_width(name)), "", value_text(row, row->value).text,
            value_text(row, row->reference.value).text, row->is_scaled ? '~' : ' ',
            error_text(row).text, percent_text(row, noise_of(row), false).text,
            percent_text(row, row->tolerance, false).text, row->source,
            terminal_style(out, styles[row->verdict]), verdict_name(row->verdict),
            terminal_style(out, TERMINAL_PLAIN));
    if (row->note)
        fprintf(out, " [%zu]", footnote_number(notes, row->note));
    fputc('\n', out);
    free(whole_name);
    free(name);
}

static void print_checked(const rows *all, const char *value_heading, footnotes *notes, FILE *out) {
    size_t name_width = 0;
    ARRAY_EACH (struct row, row, all) {
        char *name = row_name(row);
        if (row->verdict != VERDICT_UNCHECKED && text_width(name) > name_width)
            name_width = text_width(name);
        free(name);
    }
    name_width = name_width < NAME_COLUMNS ? name_width : NAME_COLUMNS;
    if (!name_width)
        return;
    fprintf(out, "%s%-*s %14s %14s  %8s %7s %7s  %-12s %s%s\n", terminal_style(out, TERMINAL_BOLD),
            (int)name_width, "event", value_heading, "reference", "error", "noise", "bound",
            "source", "verdict", terminal_style(out, TERMINAL_PLAIN));
    ARRAY_EACH (struct row, row, all) {
        if (row->verdict != VERDICT_UNCHECKED)
            print_row(row, name_width, notes, out);
    }
}

static bool is_unchecked_with(const struct row *row, const char *note) {
    return row->verdict == VERDICT_UNCHECKED &&
           (row->note && note ? strcmp(row->note, note) == 0 : row->note == note);
}

/* Lists the rows that are unchecked for the same reason as this one, if it is the first of them. */
static void append_unchecked(char **line, const rows *all, const struct row *first,
                             footnotes *notes) {
    enum { MOST_NAMED = 3 };
    size_t count = 0;
    ARRAY_EACH (const struct row, row, all) {
        if (!is_unchecked_with(row, first->note))
            continue;
        if (row < first)
            return;
        char *whole_name = row_name(row), *name = text_fit_name(whole_name, NAME_COLUMNS);
        if (count < MOST_NAMED)
            memory_append(line, "%s%s", count ? ", " : *line ? "; " : "unchecked: ", name);
        count++;
        free(whole_name);
        free(name);
    }
    if (count > MOST_NAMED)
        memory_append(line, " and %zu more", count - MOST_NAMED);
    if (first->note)
        memory_append(line, " [%zu]", footnote_number(notes, first->note));
}

static void print_rows(const rows *all, const char *value_heading, footnotes *notes, FILE *out) {
    print_checked(all, value_heading, notes, out);
    char *line = NULL;
    ARRAY_EACH (const struct row, row, all) {
        if (row->verdict == VERDICT_UNCHECKED)
            append_unchecked(&line, all, row, notes);
    }
    if (line)
        fprintf(out, "%s%s%s\n", terminal_style(out, TERMINAL_DIM), line,
                terminal_style(out, TERMINAL_PLAIN));
    if (all->count)
        fputc('\n', out);
    free(line);
}

void findings_print(const struct findings *table, FILE *out) {
    footnotes notes = {0};
    fputs("Simulated CPU: ", out);
    text_write_terminal(out, table->cpu);
    fputs("\n\n", out);
    print_rows(&table->events, "simulated", &notes, out);
    print_rows(&table->counters, "real counter", &notes, out);
    for (size_t i = 0; i < notes.count; i++) {
        fprintf(out, "[%zu] ", i + 1);
        text_write_terminal(out, notes.items[i]);
        fputc('\n', out);
    }
    ARRAY_EACH (const char *, remark, &table->remarks) {
        text_write_terminal(out, *remark);
        fputc('\n', out);
    }
    size_t counts[VERDICT_COUNT] = {0};
    findings_count_verdicts(table, counts);
    fprintf(out, "%s%zu agree, %zu disagree, %zu inconclusive, %zu unchecked\n",
            notes.count || table->remarks.count ? "\n" : "", counts[VERDICT_AGREE],
            counts[VERDICT_DISAGREE], counts[VERDICT_INCONCLUSIVE], counts[VERDICT_UNCHECKED]);
    ARRAY_FREE(&notes);
}

static void print_json_rows(struct json *json, const char *key, const rows *all,
                            const char *value_key) {
    json_break(json, "\n  ");
    json_open(json, key, '[');
    ARRAY_EACH (struct row, row, all) {
        const char *value_format = row->is_share ? "%.6g" : "%.0f";
        char *name = row_name(row);
        json_break(json, "\n    ");
        json_open(json, NULL, '{');
        json_text(json, "name", name);
        json_real(json, value_key, value_format, row->value);
        json_real(json, "reference", value_format, row->source ? row->reference.value : NAN);
        json_text(json, "source", row->source);
        json_real(json, "error", "%.6g", error_of(row));
        json_real(json, "noise", "%.6g", noise_of(row));
        json_real(json, "tolerance", "%.6g", row->tolerance);
        json_unsigned(json, "runs", row->runs);
        json_bool(json, "scaled", row->is_scaled);
        json_text(json, "verdict", verdict_name(row->verdict));
        json_text(json, "note", row->note);
        json_close(json, '}');
        free(name);
    }
    json_close(json, ']');
}

void findings_print_json(const struct findings *table, struct json *json) {
    json_break(json, "\n  ");
    json_text(json, "cpu", table->cpu);
    print_json_rows(json, "events", &table->events, "simulated");
    if (table->counters.count)
        print_json_rows(json, "counter_checks", &table->counters, "measured");
    json_break(json, "\n  ");
    json_open(json, "remarks", '[');
    ARRAY_EACH (const char *, remark, &table->remarks)
        json_text(json, NULL, *remark);
    json_close(json, ']');
}
