/* Writes page.html with its style, its script and the profile as JSON filled in.
 *
 * Apart from the title, text from the profile is only inside that JSON, and page.js only ever makes
 * text nodes of it. Lists in the JSON are arrays whose fields page.js names at its top. */
#include "reports/views/html_page.h"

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

static void write_numbers(const uint64_t *numbers, size_t count, FILE *out) {
    while (count && !numbers[count - 1])
        count--;
    putc('[', out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, i ? ",%" PRIu64 : "%" PRIu64, numbers[i]);
    putc(']', out);
}

/* Long C++ names also get a short label. */
static void write_strings(const struct string_pool *strings, FILE *out) {
    fputs("\"strings\": [\"\"", out);
    for (uint32_t i = 1; i < strings->texts.count; i++) {
        putc(',', out);
        text_write_json(out, string_pool_text(strings, i));
    }
    fputs("],\n\"labels\": {", out);
    for (uint32_t i = 1, written = 0; i < strings->texts.count; i++) {
        const char *text = string_pool_text(strings, i);
        if (strlen(text) <= WIDEST_LABEL || !strpbrk(text, "(<"))
            continue;
        char *label = text_fit_name(text, WIDEST_LABEL);
        fprintf(out, "%s\"%" PRIu32 "\":", written++ ? "," : "", i);
        text_write_json(out, label);
        free(label);
    }
    fputs("},\n", out);
}

static void write_events(const struct analysis *analysis, FILE *out) {
    fputs("\"events\": [", out);
    for (size_t i = 0; i < analysis->metrics.count; i++) {
        fputs(i ? ",[" : "[", out);
        text_write_json(out, analysis->metrics.items[i].name);
        putc(',', out);
        text_write_json(out, analysis->metrics.items[i].meaning);
        fprintf(out, ",%" PRIu64 "]", analysis->graph.totals[i]);
    }
    fputs("],\n", out);
}

static void write_call_graph(const struct analysis *analysis, FILE *out) {
    const struct call_graph *graph = &analysis->graph;
    fputs("\"functions\": [", out);
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct profile_function *function = &analysis->profile->functions.items[i];
        fprintf(out, "%s[%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",%" PRIu64 ",%d,", i ? "," : "",
                function->name, function->object, function->file, graph->nodes[i].calls,
                graph->nodes[i].is_approximate);
        write_numbers(graph->nodes[i].self, graph->metric_count, out);
        putc(',', out);
        write_numbers(graph->nodes[i].inclusive, graph->metric_count, out);
        putc(']', out);
    }
    fputs("],\n\"calls\": [", out);
    ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
        fprintf(out, "%s[%" PRIu32 ",%" PRIu32 ",%" PRIu64 ",",
                edge == graph->edges.items ? "" : ",", edge->caller, edge->callee, edge->count);
        write_numbers(edge->costs, graph->metric_count, out);
        putc(']', out);
    }
    fputs("],\n", out);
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
static const struct hot_spot *write_source(const struct html_page *page, const struct hot_spot *row,
                                           const struct hot_spot *end, FILE *out) {
    uint32_t path = row->position.file;
    const struct source_file *file = source_files_get(page->sources, path);
    fprintf(out, "\"%" PRIu32 "\": [", path);
    text_write_json(out, file->problem    ? file->problem
                         : file->is_newer ? "changed after the profile was made"
                                          : "");
    fputs(",{", out);
    for (uint64_t next = 1, written = 0; row < end && row->position.file == path; row++) {
        uint64_t line = row->position.line;
        next = cost_max(next, line > CONTEXT_LINES ? line - CONTEXT_LINES : 1);
        for (; line && next <= line + CONTEXT_LINES && next <= file->lines.count; next++) {
            char *text = text_fit(source_file_line(file, (uint32_t)next), WIDEST_SOURCE_LINE);
            fprintf(out, "%s\"%" PRIu64 "\":", written++ ? "," : "", next);
            text_write_json(out, text);
            free(text);
        }
    }
    fputs("}]", out);
    return row;
}

static void write_lines(const struct html_page *page, FILE *out) {
    size_t width = page->analysis->metrics.count;
    struct hot_spots lines;
    collect_lines(page->analysis, &lines);
    fputs("\"lines\": [", out);
    ARRAY_EACH (const struct hot_spot, row, &lines.rows) {
        fprintf(out, "%s[%" PRIu32 ",%" PRIu32 ",%" PRIu32 ",", row == lines.rows.items ? "" : ",",
                row->function, row->position.file, row->position.line);
        write_numbers(row->self, width, out);
        putc(',', out);
        write_numbers(row->inclusive, width, out);
        putc(']', out);
    }
    fputs("],\n\"sources\": {", out);
    const struct hot_spot *row = lines.rows.items;
    while (row < lines.rows.items + lines.rows.count) {
        fputs(row == lines.rows.items ? "" : ",\n", out);
        row = write_source(page, row, lines.rows.items + lines.rows.count, out);
    }
    fputs("},\n", out);
    hot_spots_free(&lines);
}

static void write_stacks(const struct stacks *stacks, FILE *out) {
    fputs("\"stacks\": {", out);
    write_strings(&stacks->strings, out);
    fputs("\"nodes\": [", out);
    ARRAY_EACH (const struct stack_node, node, &stacks->nodes)
        fprintf(out, "%s[%" PRId32 ",%" PRIu32 ",%" PRIu32 "]",
                node == stacks->nodes.items ? "" : ",", (int32_t)node->parent, node->name,
                node->object);
    fputs("],\n\"events\": [", out);
    ARRAY_EACH (const struct stack_event, event, &stacks->events) {
        fprintf(out, "%s[%" PRIu32 ",", event == stacks->events.items ? "" : ",", event->name);
        write_numbers(event->weights.items, event->weights.count, out);
        putc(']', out);
    }
    fputs("]}", out);
}

static void write_data(const struct html_page *page, FILE *out) {
    putc('{', out);
    write_json_origin(page->analysis->profile, out);
    fputs(",\n", out);
    write_strings(&page->analysis->profile->strings, out);
    write_events(page->analysis, out);
    write_call_graph(page->analysis, out);
    write_lines(page, out);
    write_stacks(page->stacks, out);
    putc('}', out);
}

/* Copies the frame up to its next blank, "{{NAME}}", and returns what follows that. */
static const char *copy_up_to(const char *at, const char *blank, FILE *out) {
    const char *found = strstr(at, blank);
    fwrite(at, 1, (size_t)(found - at), out);
    return found + strlen(blank);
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
