/* Writes page.html with its style, its script and the profile as JSON filled in.
 *
 * Apart from the title, text from the profile is only inside that JSON, and page.js only ever makes
 * text nodes of it. Lists in the JSON are arrays whose fields page.js names at its top. */
#include "reports/views/html_page.h"

#include "reports/analysis/native_time.h"
#include "reports/base/text.h"
#include "reports/views/report_view.h"

#include <inttypes.h>
#include <string.h>

static const char FRAME[] = {
#include <page.html.inc>
};
static const char STYLE[] = {
#include <page.css.inc>
};
static const char SCRIPT[] = {
#include <page.js.inc>
};

/* The page holds the source of this many functions by self cost, and as many by inclusive cost. */
enum {
    FUNCTIONS_WITH_SOURCE = 200,
    CONTEXT_LINES = 3,
    WIDEST_SOURCE_LINE = 400,
    WIDEST_LABEL = 44
};

/* Starts a large member on a line of its own. Its contents have no spaces, to keep the page small.
 */
static void open_section(struct json *json, const char *key, char bracket) {
    if (json->needs_comma)
        json_break(json, "\n");
    json->spacing = JSON_SPACED;
    json_open(json, key, bracket);
    json->spacing = JSON_COMPACT;
}

static struct text_number number_key(uint64_t number) {
    struct text_number key;
    snprintf(key.text, sizeof key.text, "%" PRIu64, number);
    return key;
}

/* Writes an array without the zeros at its end. */
static void write_numbers(struct json *json, const uint64_t *numbers, size_t count) {
    while (count && !numbers[count - 1])
        count--;
    json_open(json, NULL, '[');
    for (size_t i = 0; i < count; i++)
        json_unsigned(json, NULL, numbers[i]);
    json_close(json, ']');
}

/* Writes the pool's strings, and a short label for each long C++ name among them. */
static void write_strings(struct json *json, const struct string_pool *strings) {
    open_section(json, "strings", '[');
    json_text(json, NULL, "");
    for (uint32_t i = 1; i < strings->texts.count; i++)
        json_text(json, NULL, string_pool_text(strings, i));
    json_close(json, ']');
    open_section(json, "labels", '{');
    for (uint32_t i = 1; i < strings->texts.count; i++) {
        const char *text = string_pool_text(strings, i);
        if (strlen(text) <= WIDEST_LABEL || !strpbrk(text, "(<"))
            continue;
        char *label = text_fit_name(text, WIDEST_LABEL);
        json_text(json, number_key(i).text, label);
        free(label);
    }
    json_close(json, '}');
}

static void write_events(struct json *json, const struct analysis *analysis) {
    open_section(json, "events", '[');
    for (size_t i = 0; i < analysis->metrics.count; i++) {
        json_open(json, NULL, '[');
        json_text(json, NULL, analysis->metrics.items[i].name);
        json_text(json, NULL, analysis->metrics.items[i].meaning);
        json_unsigned(json, NULL, analysis->graph.totals[i]);
        json_unsigned(json, NULL, analysis->metrics.items[i].is_duration);
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void write_call_graph(struct json *json, const struct analysis *analysis) {
    const struct call_graph *graph = &analysis->graph;
    open_section(json, "functions", '[');
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct profile_function *function = &analysis->profile->functions.items[i];
        json_open(json, NULL, '[');
        json_unsigned(json, NULL, function->name);
        json_unsigned(json, NULL, function->object);
        json_unsigned(json, NULL, function->file);
        json_unsigned(json, NULL, graph->nodes[i].calls);
        json_unsigned(json, NULL, graph->nodes[i].is_approximate);
        write_numbers(json, graph->nodes[i].self, graph->metric_count);
        write_numbers(json, graph->nodes[i].inclusive, graph->metric_count);
        json_close(json, ']');
    }
    json_close(json, ']');
    open_section(json, "calls", '[');
    ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
        json_open(json, NULL, '[');
        json_unsigned(json, NULL, edge->caller);
        json_unsigned(json, NULL, edge->callee);
        json_unsigned(json, NULL, edge->count);
        write_numbers(json, edge->costs, graph->metric_count);
        json_close(json, ']');
    }
    json_close(json, ']');
}

static void collect_lines(const struct analysis *analysis, struct hot_spots *lines) {
    bool *chosen = memory_allocate(analysis->graph.node_count + 1, sizeof *chosen);
    struct hot_spots functions;
    hot_spots_collect(&functions, analysis, BY_FUNCTION, &(struct hot_spot_filter){0});
    for (int inclusive = 0; inclusive < 2; inclusive++) {
        hot_spots_sort_by_cost(&functions, analysis, inclusive);
        for (size_t i = 0; i < functions.rows.count && i < FUNCTIONS_WITH_SOURCE; i++)
            chosen[functions.rows.items[i].function] = true;
    }
    hot_spots_free(&functions);
    hot_spots_collect(
        lines, analysis, BY_LINE,
        &(struct hot_spot_filter){.functions = chosen, .keeps_functions_apart = true});
    hot_spots_sort_by_position(lines, analysis);
    free(chosen);
}

/* Takes the rows of one file, and returns the first row of the next. */
static const struct hot_spot *write_source(struct json *json, const struct html_page *page,
                                           const struct hot_spot *row, const struct hot_spot *end) {
    uint32_t path = row->position.file;
    const struct source_file *file = source_files_get(page->sources, path);
    open_section(json, number_key(path).text, '[');
    json_text(json, NULL,
              file->problem    ? file->problem
              : file->is_newer ? "changed after the profile was made"
                               : "");
    json_open(json, NULL, '{');
    for (uint64_t next = 1; row < end && row->position.file == path; row++) {
        uint64_t line = row->position.line;
        next = cost_max(next, line > CONTEXT_LINES ? line - CONTEXT_LINES : 1);
        for (; line && next <= line + CONTEXT_LINES && next <= file->lines.count; next++) {
            char *text = text_fit(source_file_line(file, (uint32_t)next), WIDEST_SOURCE_LINE);
            json_text(json, number_key(next).text, text);
            free(text);
        }
    }
    json_close(json, '}');
    json_close(json, ']');
    return row;
}

static void write_lines(struct json *json, const struct html_page *page) {
    size_t width = page->analysis->metrics.count;
    struct hot_spots lines;
    collect_lines(page->analysis, &lines);
    open_section(json, "lines", '[');
    ARRAY_EACH (const struct hot_spot, row, &lines.rows) {
        json_open(json, NULL, '[');
        json_unsigned(json, NULL, row->function);
        json_unsigned(json, NULL, row->position.file);
        json_unsigned(json, NULL, row->position.line);
        write_numbers(json, row->self, width);
        write_numbers(json, row->inclusive, width);
        json_close(json, ']');
    }
    json_close(json, ']');
    open_section(json, "sources", '{');
    const struct hot_spot *row = lines.rows.items;
    while (row < lines.rows.items + lines.rows.count)
        row = write_source(json, page, row, lines.rows.items + lines.rows.count);
    json_close(json, '}');
    hot_spots_free(&lines);
}

static void write_stacks(struct json *json, const struct stacks *stacks) {
    open_section(json, "stacks", '{');
    write_strings(json, &stacks->strings);
    open_section(json, "nodes", '[');
    ARRAY_EACH (const struct stack_node, node, &stacks->nodes) {
        json_open(json, NULL, '[');
        json_signed(json, NULL, (int32_t)node->parent);
        json_unsigned(json, NULL, node->name);
        json_unsigned(json, NULL, node->object);
        json_close(json, ']');
    }
    json_close(json, ']');
    open_section(json, "events", '[');
    ARRAY_EACH (const struct stack_event, event, &stacks->events) {
        json_open(json, NULL, '[');
        json_unsigned(json, NULL, event->name);
        write_numbers(json, event->weights.items, event->weights.count);
        json_close(json, ']');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static void write_data(const struct html_page *page, FILE *out) {
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    write_json_origin(&json, page->analysis->profile);
    write_strings(&json, &page->analysis->profile->strings);
    write_events(&json, page->analysis);
    write_call_graph(&json, page->analysis);
    write_lines(&json, page);
    write_stacks(&json, page->stacks);
    json_close(&json, '}');
}

/* Copies the page's template up to a placeholder, "{{NAME}}", and returns what follows that. */
static const char *copy_up_to(const char *at, const char *blank, FILE *out) {
    const char *found = strstr(at, blank);
    fwrite(at, 1, (size_t)(found - at), out);
    return found + strlen(blank);
}

void html_page_choose_metrics(struct metrics *metrics, const struct profile *profile) {
    enum time_focus focus = focus_of_run(profile);
    if (focus == FOCUS_CYCLES)
        metrics_add_all(metrics, profile);
    if (time_split_total(time_of_threads(profile))) {
        metrics_add_times(metrics, profile, focus);
        metrics_add(metrics, profile, "Active");
    }
    metrics_add_all(metrics, profile);
}

void html_page_write(const struct html_page *page, FILE *out) {
    const struct profile *profile = page->analysis->profile;
    const char *at = copy_up_to(FRAME, "{{TITLE}}", out);
    text_write_html(out, profile->command ? profile_text(profile, profile->command) : "Profile");
    at = copy_up_to(at, "{{STYLE}}", out);
    fputs(STYLE, out);
    at = copy_up_to(at, "{{DATA}}", out);
    write_data(page, out);
    at = copy_up_to(at, "{{SCRIPT}}", out);
    fputs(SCRIPT, out);
    fputs(at, out);
}
