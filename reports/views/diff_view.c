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

char *gate_verdict(const struct gate *gate) {
    uint64_t old = gate->totals[OLD], new = gate->totals[NEW];
    char *ratio = old || new ? ratio_text(old, new) : memory_copy_string("0.00%");
    char *change = change_text(old, new);
    char *verdict = memory_format("%s changed by %s (%s), %s the limit of %.*s%%", gate->event,
                                  change, ratio, gate_fails(gate) ? "above" : "within",
                                  (int)strcspn(gate->percent, "%"), gate->percent);
    free(change);
    free(ratio);
    return verdict;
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
    for (size_t i = 0; i < view->gate_count; i++) {
        bool fails = gate_fails(&view->gates[i]);
        char *verdict = gate_verdict(&view->gates[i]);
        fputs(i ? "" : "\n", out);
        print_wrapped(out, fails ? TERMINAL_RED : TERMINAL_GREEN, "%s: %s",
                      fails ? "Failed" : "Passed", verdict);
        free(verdict);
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
    for (size_t i = 0; i < view->gate_count; i++) {
        char *verdict = gate_verdict(&view->gates[i]);
        write_markdown_item(gate_fails(&view->gates[i]) ? "**Failed**" : "Passed", verdict, out);
        free(verdict);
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
    for (size_t i = 0; i < view->gate_count; i++) {
        const struct gate *gate = &view->gates[i];
        json_open(&json, NULL, '{');
        json_text(&json, "event", gate->event);
        json_real(&json, "percent", "%.10g", strtod(gate->percent, NULL));
        json_bool(&json, "failed", gate_fails(gate));
        json_close(&json, '}');
    }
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
