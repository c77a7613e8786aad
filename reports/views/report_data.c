/* A report's rows as JSON and CSV, with whole names and exact numbers. */
#include "reports/views/report_view.h"

#include "reports/analysis/names.h"
#include "reports/base/text.h"

#include <inttypes.h>

static const char *const FIELD_NAMES[FIELD_COUNT] = {
    [FIELD_PID] = "pid",
    [FIELD_TID] = "tid",
    [FIELD_ADDRESS] = "address",
    [FIELD_INSTRUCTIONS] = "instructions",
    [FIELD_EXECUTIONS] = "executions",
    [FIELD_CALLS] = "calls",
    [FIELD_THREAD] = "thread",
    [FIELD_COMMAND] = "command",
    [FIELD_FUNCTION] = "function",
    [FIELD_OBJECT] = "object",
    [FIELD_FILE] = "file",
    [FIELD_LINE] = "line",
};

bool grouping_has_field(enum grouping grouping, enum row_field field) {
    enum {
        FUNCTION = 1 << FIELD_FUNCTION | 1 << FIELD_OBJECT | 1 << FIELD_FILE,
        INSTRUCTION = FUNCTION | 1 << FIELD_LINE | 1 << FIELD_ADDRESS,
        PROCESS = 1 << FIELD_PID | 1 << FIELD_COMMAND,
    };
    static const unsigned fields[GROUPING_COUNT] = {
        [BY_FUNCTION] = FUNCTION | 1 << FIELD_CALLS,
        [BY_OBJECT] = 1 << FIELD_OBJECT,
        [BY_FILE] = 1 << FIELD_FILE,
        [BY_LINE] = FUNCTION | 1 << FIELD_LINE,
        [BY_BLOCK] = INSTRUCTION | 1 << FIELD_INSTRUCTIONS | 1 << FIELD_EXECUTIONS,
        [BY_INSTRUCTION] = INSTRUCTION,
        [BY_THREAD] = PROCESS | 1 << FIELD_TID | 1 << FIELD_THREAD,
        [BY_PROCESS] = PROCESS,
    };
    return fields[grouping] >> field & 1;
}

struct field_value row_field(const struct analysis *analysis, const struct hot_spot *row,
                             enum row_field field) {
    const struct profile *profile = analysis->profile;
    switch (field) {
    case FIELD_PID:
        return (struct field_value){.number = (uint32_t)row->part->pid};
    case FIELD_TID:
        return (struct field_value){.number = (uint32_t)row->part->tid};
    case FIELD_ADDRESS:
        return (struct field_value){.number = row->position.address};
    case FIELD_INSTRUCTIONS:
        return (struct field_value){.number = row->instruction_count};
    case FIELD_EXECUTIONS:
        return (struct field_value){.number = row->executions};
    case FIELD_CALLS:
        return (struct field_value){.number = row->calls};
    case FIELD_THREAD:
        return (struct field_value){.text = profile_text(profile, row->part->name)};
    case FIELD_COMMAND:
        return (struct field_value){.text = profile_text(profile, row->part->command)};
    case FIELD_FUNCTION:
        return (struct field_value){
            .text = name_shown(profile, hot_spot_function(analysis, row)->name)};
    case FIELD_OBJECT:
        return (struct field_value){
            .text = profile_text(profile, hot_spot_function(analysis, row)->object)};
    case FIELD_FILE:
        return (struct field_value){.text = profile_text(profile, row->position.file)};
    default:
        return (struct field_value){.number = row->position.line};
    }
}

/* An address is text in JSON, whose readers round large numbers. */
static void write_field(const struct analysis *analysis, const struct hot_spot *row,
                        enum row_field field, void (*write_text)(FILE *, const char *), FILE *out) {
    struct field_value value = row_field(analysis, row, field);
    struct text_number address;
    if (field == FIELD_ADDRESS) {
        snprintf(address.text, sizeof address.text, "0x%" PRIx64, value.number);
        value.text = address.text;
    }
    if (value.text)
        write_text(out, value.text);
    else
        fprintf(out, "%" PRIu64, value.number);
}

void write_json_costs(const struct metrics *metrics, const uint64_t *costs, FILE *out) {
    for (size_t i = 0; i < metrics->count; i++) {
        fputs(i ? ", " : "{", out);
        text_write_json(out, metrics->items[i].name);
        fprintf(out, ": %" PRIu64, costs[i]);
    }
    putc('}', out);
}

void write_json_origin(const struct profile *profile, FILE *out) {
    fputs("\"command\": ", out);
    text_write_json(out, profile_text(profile, profile->command));
    fputs(", \"creator\": ", out);
    text_write_json(out, profile_text(profile, profile->creator));
    fputs(", \"notes\": {", out);
    ARRAY_EACH (const struct profile_note, note, &profile->notes) {
        fputs(note == profile->notes.items ? "" : ", ", out);
        text_write_json(out, profile_text(profile, note->key));
        fputs(": ", out);
        text_write_json(out, profile_text(profile, note->value));
    }
    putc('}', out);
}

static void write_json_fields(const struct analysis *analysis, enum grouping grouping,
                              const struct hot_spot *row, FILE *out) {
    putc('{', out);
    for (enum row_field field = 0; field < FIELD_COUNT; field++) {
        if (!grouping_has_field(grouping, field))
            continue;
        fprintf(out, "\"%s\": ", FIELD_NAMES[field]);
        write_field(analysis, row, field, text_write_json, out);
        fputs(", ", out);
    }
    fputs("\"inclusive\": ", out);
    write_json_costs(&analysis->metrics, row->inclusive, out);
}

static void write_json_neighbours(const struct analysis *analysis, uint32_t function, bool callers,
                                  FILE *out) {
    const struct call_graph *graph = &analysis->graph;
    size_t count = 0;
    const struct call_edge **edges =
        call_graph_neighbours(graph, callers ? &graph->callers : &graph->callees, function, &count);
    fprintf(out, ", \"%s\": [", callers ? "callers" : "callees");
    for (size_t i = 0; i < count; i++) {
        struct hot_spot other = call_edge_row(analysis, edges[i], callers);
        fputs(i ? ", " : "", out);
        write_json_fields(analysis, BY_FUNCTION, &other, out);
        putc('}', out);
    }
    putc(']', out);
    free((void *)edges);
}

void report_write_json(const struct report_view *view, FILE *out) {
    const struct analysis *analysis = view->analysis;
    fputs("{\"files\": [", out);
    for (size_t i = 0; i < view->path_count; i++) {
        fputs(i ? ", " : "", out);
        text_write_json(out, view->paths[i]);
    }
    fputs("], ", out);
    write_json_origin(analysis->profile, out);
    fprintf(out, ",\n \"sort\": \"%s\", \"event\": ", GROUPING_NAMES[view->spots->grouping]);
    text_write_json(out, analysis->metrics.items[0].name);
    fputs(",\n \"totals\": ", out);
    write_json_costs(&analysis->metrics, analysis->graph.totals, out);
    fputs(",\n \"rows\": [", out);
    for (size_t i = 0; i < view->shown; i++) {
        const struct hot_spot *row = &view->spots->rows.items[i];
        fputs(i ? ",\n  " : "\n  ", out);
        write_json_fields(analysis, view->spots->grouping, row, out);
        fputs(", \"self\": ", out);
        write_json_costs(&analysis->metrics, row->self, out);
        fprintf(out, ", \"approximate\": %s", row->is_approximate ? "true" : "false");
        if (view->callers)
            write_json_neighbours(analysis, row->function, true, out);
        if (view->callees)
            write_json_neighbours(analysis, row->function, false, out);
        putc('}', out);
    }
    fputs("]}\n", out);
}

/* A null row is the heading. */
static void write_csv_row(const struct report_view *view, const struct hot_spot *row, FILE *out) {
    const struct metrics *metrics = &view->analysis->metrics;
    for (enum row_field field = 0; field < FIELD_COUNT; field++) {
        if (!grouping_has_field(view->spots->grouping, field))
            continue;
        if (row)
            write_field(view->analysis, row, field, text_write_csv, out);
        else
            fputs(FIELD_NAMES[field], out);
        putc(',', out);
    }
    for (size_t column = 0; column < 2 * metrics->count; column++) {
        size_t metric = column % metrics->count;
        bool is_self = column == metric;
        if (row) {
            fprintf(out, "%" PRIu64, (is_self ? row->self : row->inclusive)[metric]);
        } else {
            char *heading =
                memory_format("%s%s", metrics->items[metric].name, is_self ? "" : "_inclusive");
            text_write_csv(out, heading);
            free(heading);
        }
        putc(column + 1 < 2 * metrics->count ? ',' : '\n', out);
    }
}

void report_write_csv(const struct report_view *view, FILE *out) {
    write_csv_row(view, NULL, out);
    for (size_t i = 0; i < view->shown; i++)
        write_csv_row(view, &view->spots->rows.items[i], out);
}
