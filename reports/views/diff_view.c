/* Writes a comparison for the terminal, as Markdown or as JSON. Each has the totals, and the
 * functions that changed. See diff_view.h. */
#include "reports/views/diff_view.h"

#include "reports/base/text.h"
#include "reports/views/prose.h"
#include "reports/views/report_view.h"
#include "reports/views/table.h"
#include "reports/views/time_text.h"

#include <string.h>

static const char *sign(uint64_t old, uint64_t new) {
    return new > old ? "+" : new < old ? "-" : "";
}

static char *change_text(uint64_t old, uint64_t new) {
    return memory_format("%s%s", sign(old, new), text_count(cost_distance(old, new)).text);
}

static char *cost_change_text(const struct metric *metric, uint64_t old, uint64_t new) {
    return memory_format("%s%s", sign(old, new), text_cost(metric, cost_distance(old, new)).text);
}

static char *ratio_text(uint64_t old, uint64_t new) {
    if (!old)
        return memory_copy_string(new ? "new" : "");
    return memory_format("%s%s", sign(old, new), text_percent(cost_distance(old, new), old).text);
}

static enum terminal_style colour(uint64_t old, uint64_t new) {
    return new > old ? TERMINAL_RED : new < old ? TERMINAL_GREEN : TERMINAL_PLAIN;
}

static double cost_per_call(const struct verdict *verdict, enum side side) {
    return (double)verdict->costs[side] / (double)verdict->calls[side];
}

static char *mean_text(double mean) {
    return mean < 1000 ? memory_format("%.4g", mean)
                       : memory_copy_string(
                             text_count((uint64_t)(mean < 0x1p63 ? mean + 0.5 : 0x1p63)).text);
}

static char *growth_per_call_text(const struct verdict *verdict) {
    double old = cost_per_call(verdict, OLD), new = cost_per_call(verdict, NEW);
    char *means[SIDES] = {mean_text(old), mean_text(new)};
    char *text = memory_format("went from %s to %s ", means[OLD], means[NEW]);
    if (old != 0 && new != old)
        memory_append(&text, "(%+.2f%%)", 100 * (new - old) / old);
    else
        memory_append(&text, "(%s)", new == old ? "0.00%" : "new");
    free(means[OLD]);
    free(means[NEW]);
    return text;
}

static char *growth_text(const struct verdict *verdict) {
    uint64_t old = verdict->costs[OLD], new = verdict->costs[NEW];
    char *ratio = old || new ? ratio_text(old, new) : memory_copy_string("0.00%");
    char *change = change_text(old, new);
    char *text = memory_format("changed by %s (%s)", change, ratio);
    free(change);
    free(ratio);
    return text;
}

char *verdict_text(const struct verdict *verdict) {
    const struct limit *limit = verdict->limit;
    char *text = memory_copy_string(limit->event);
    if (verdict->function)
        memory_append(&text, " %s %s", limit->is_per_call ? "per call of" : "in",
                      verdict->function);
    if (verdict->region)
        memory_append(&text, " %s region %s", limit->is_per_call ? "per entry of" : "in",
                      verdict->region);
    char *growth = (limit->is_per_call ? growth_per_call_text : growth_text)(verdict);
    memory_append(&text, " %s, %s the limit of %.*s%%", growth,
                  verdict_fails(verdict) ? "above" : "within", (int)strcspn(limit->percent, "%"),
                  limit->percent);
    free(growth);
    return text;
}

static void fill_totals(const struct diff_view *view, struct table *table) {
    const struct metrics *metrics = &view->overview[OLD]->metrics;
    table_add_column(table, "Event", TABLE_TEXT, 0);
    table_add_column(table, "Old", TABLE_NUMBER, 1);
    table_add_column(table, "New", TABLE_NUMBER, 1);
    table_add_column(table, "Change", TABLE_NUMBER, 2);
    table_add_column(table, "%", TABLE_NUMBER, 0);
    for (size_t i = 0; i < metrics->count; i++) {
        uint64_t old = view->overview[OLD]->graph.totals[i];
        uint64_t new = view->overview[NEW]->graph.totals[i];
        table_add_row(table, colour(old, new));
        table_add_cell(table, metrics->items[i].name);
        table_add_cell(table, text_cost(&metrics->items[i], old).text);
        table_add_cell(table, text_cost(&metrics->items[i], new).text);
        table_give_cell(table, cost_change_text(&metrics->items[i], old, new));
        table_give_cell(table, ratio_text(old, new));
    }
}

static void fill_changes(const struct diff_view *view, struct table *table) {
    const struct comparison *comparison = view->comparison;
    const struct metrics *metrics = &comparison->sides[OLD]->metrics;
    char *heading = memory_format("%s %s", comparison->inclusive ? "Inclusive" : "Self",
                                  metrics->items[0].name);
    table_add_column(table, heading, TABLE_NUMBER, 0);
    free(heading);
    table_add_column(table, "%", TABLE_NUMBER, 0);
    table_add_column(table, "Old", TABLE_NUMBER, 3);
    table_add_column(table, "New", TABLE_NUMBER, 3);
    for (size_t i = 1; i < metrics->count; i++)
        table_add_column(table, metrics->items[i].name, TABLE_NUMBER, 1);
    table_add_column(table, "Calls", TABLE_NUMBER, 4);
    table_add_column(table, "Function", TABLE_NAME, 0);
    table_add_column(table, "In", TABLE_PATH, 2);
    for (size_t row = 0; row < view->shown; row++) {
        const struct change *change = &comparison->changes.items[row];
        uint64_t old = change->costs[OLD][0], new = change->costs[NEW][0];
        table_add_row(table, colour(old, new));
        table_give_cell(table, cost_change_text(metrics->items, old, new));
        table_give_cell(table,
                        change->is_in[NEW] ? ratio_text(old, new) : memory_copy_string("gone"));
        table_add_cell(table, text_cost(metrics->items, old).text);
        table_add_cell(table, text_cost(metrics->items, new).text);
        for (size_t i = 1; i < metrics->count; i++)
            table_give_cell(table, cost_change_text(&metrics->items[i], change->costs[OLD][i],
                                                    change->costs[NEW][i]));
        table_give_cell(table, change->calls[OLD] == change->calls[NEW]
                                   ? NULL
                                   : change_text(change->calls[OLD], change->calls[NEW]));
        table_add_cell(table, change->name);
        table_add_cell(table, text_base_name(*change->object ? change->object : change->file));
    }
}

/* Returns the allocated sentence that follows the table, or NULL if every change was shown. */
static char *closing_remark(const struct diff_view *view) {
    size_t count = view->comparison->changes.count;
    if (!count)
        return memory_copy_string("No function changed.");
    if (view->shown == count)
        return NULL;
    return memory_format("Smaller changes left out: %s.", text_count(count - view->shown).text);
}

void diff_print(const struct diff_view *view, FILE *out) {
    struct table table = {0};
    for (enum side side = OLD; side < SIDES; side++) {
        const struct profile *profile = view->comparison->sides[side]->profile;
        print_fitted(out, TERMINAL_PLAIN, "%s  %s%s%s", side == OLD ? "Old" : "New",
                     view->paths[side], profile->command ? ": " : "",
                     profile_text(profile, profile->command));
    }
    putc('\n', out);
    fill_totals(view, &table);
    table_write(&table, out);
    putc('\n', out);
    fill_changes(view, &table);
    table_write(&table, out);
    char *remark = closing_remark(view);
    if (remark)
        print_wrapped(out, TERMINAL_DIM, "%s", remark);
    free(remark);
    fputs(view->gate->verdicts.count ? "\n" : "", out);
    ARRAY_EACH (const struct verdict, verdict, &view->gate->verdicts) {
        bool fails = verdict_fails(verdict);
        char *text = verdict_text(verdict);
        print_wrapped(out, fails ? TERMINAL_RED : TERMINAL_GREEN, "%s: %s",
                      fails ? "Failed" : "Passed", text);
        free(text);
    }
}

static void write_markdown_item(const char *label, const char *text, FILE *out) {
    fprintf(out, "- %s: ", label);
    text_write_markdown(out, text);
    putc('\n', out);
}

void diff_write_markdown(const struct diff_view *view, FILE *out) {
    struct table table = {0};
    fputs("### Performance comparison\n\n", out);
    ARRAY_EACH (const struct verdict, verdict, &view->gate->verdicts) {
        char *text = verdict_text(verdict);
        write_markdown_item(verdict_fails(verdict) ? "**Failed**" : "Passed", text, out);
        free(text);
    }
    ARRAY_EACH (char *const, warning, &view->warnings->texts)
        write_markdown_item("**Warning**", *warning, out);
    write_markdown_item("Old", view->paths[OLD], out);
    write_markdown_item("New", view->paths[NEW], out);
    putc('\n', out);
    fill_totals(view, &table);
    table_write_markdown(&table, out);
    putc('\n', out);
    fill_changes(view, &table);
    table_write_markdown(&table, out);
    char *remark = closing_remark(view);
    if (remark)
        fprintf(out, "%s%s\n", view->shown ? "\n" : "", remark);
    free(remark);
}

static void write_json_change(struct json *json, const struct metrics *metrics,
                              const struct change *change) {
    json_open(json, NULL, '{');
    json_text(json, "function", change->name);
    json_text(json, "object", change->object);
    json_text(json, "file", change->file);
    write_json_costs(json, "old", metrics, change->costs[OLD]);
    write_json_costs(json, "new", metrics, change->costs[NEW]);
    json_unsigned(json, "old_calls", change->calls[OLD]);
    json_unsigned(json, "new_calls", change->calls[NEW]);
    json_close(json, '}');
}

static void write_json_verdict(struct json *json, const struct verdict *verdict) {
    const struct limit *limit = verdict->limit;
    json_open(json, NULL, '{');
    json_text(json, "event", limit->event);
    json_real(json, "percent", "%.10g", strtod(limit->percent, NULL));
    json_bool(json, "failed", verdict_fails(verdict));
    if (limit->name) {
        json_text(json, verdict->region ? "region" : "function",
                  verdict->region ? verdict->region : verdict->function);
        json_bool(json, "per_call", limit->is_per_call);
        json_unsigned(json, "old", verdict->costs[OLD]);
        json_unsigned(json, "new", verdict->costs[NEW]);
        json_unsigned(json, "old_calls", verdict->calls[OLD]);
        json_unsigned(json, "new_calls", verdict->calls[NEW]);
    }
    json_close(json, '}');
}

void diff_write_json(const struct diff_view *view, FILE *out) {
    const struct comparison *comparison = view->comparison;
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    for (enum side side = OLD; side < SIDES; side++) {
        json_open(&json, side == OLD ? "old" : "new", '{');
        json_text(&json, "file", view->paths[side]);
        write_json_origin(&json, comparison->sides[side]->profile);
        write_json_costs(&json, "totals", &view->overview[OLD]->metrics,
                         view->overview[side]->graph.totals);
        json_close(&json, '}');
        json_break(&json, "\n ");
    }
    json_open(&json, "warnings", '[');
    ARRAY_EACH (char *const, warning, &view->warnings->texts)
        json_text(&json, NULL, *warning);
    json_close(&json, ']');
    json_break(&json, "\n ");
    json_open(&json, "limits", '[');
    ARRAY_EACH (const struct verdict, verdict, &view->gate->verdicts)
        write_json_verdict(&json, verdict);
    json_close(&json, ']');
    json_break(&json, "\n ");
    json_open(&json, "rows", '[');
    for (size_t i = 0; i < view->shown; i++) {
        json_break(&json, "\n  ");
        write_json_change(&json, &comparison->sides[OLD]->metrics, &comparison->changes.items[i]);
    }
    json_close(&json, ']');
    json_finish(&json, '}');
}
