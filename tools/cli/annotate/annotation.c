/* Gathers a function's costs, source and machine code, and says what is missing or out of date. */
#include "tools/cli/annotate/annotation.h"

#include "reports/analysis/names.h"
#include "reports/base/text.h"
#include "reports/inlined.h"
#include "reports/views/prose.h"
#include "reports/views/time_text.h"
#include "tools/cli/annotate/page.h"

#include <string.h>

enum { MOST_MISSING_FILES = 2, WIDE_TERMINAL = 120 };

static void print_heading(const struct page *page, uint32_t costliest, uint64_t calls) {
    const struct profile_function *function = &page->profile->functions.items[costliest];
    const struct metric *metric = page->analysis->metrics.items;
    uint64_t total = page->analysis->graph.totals[0];
    char *name = memory_copy_string(name_shown(page->profile, function->name));
    name[name_length_without_level(name)] = 0;
    char *fitted = text_fit_name(name, terminal_width(page->out));
    print_fitted(page->out, TERMINAL_BOLD, "%s", fitted);
    free(fitted);
    free(name);
    if (function->object)
        print_wrapped(page->out, TERMINAL_PLAIN, "Object     %s",
                      profile_text(page->profile, function->object));
    if (function->file)
        print_wrapped(page->out, TERMINAL_PLAIN, "File       %s",
                      profile_text(page->profile, function->file));
    print_fitted(page->out, TERMINAL_PLAIN, "Self       %s %s, %s of the run",
                 text_cost(metric, page->self[0]).text, metric->name,
                 text_percent(page->self[0], total).text);
    if (page->analysis->graph.edges.count)
        print_fitted(page->out, TERMINAL_PLAIN, "Inclusive  %s %s, %s of the run",
                     text_cost(metric, page->inclusive).text, metric->name,
                     text_percent(page->inclusive, total).text);
    if (calls)
        print_fitted(page->out, TERMINAL_PLAIN, "Calls      %s", text_count(calls).text);
}

static void print_source_problems(const struct page *page, uint32_t own_file) {
    const struct hot_spot *rows = page->lines.rows.items;
    size_t missing = 0;
    for (size_t i = 0; i < page->lines.rows.count; i++) {
        uint32_t path = rows[i].position.file;
        if (i + 1 < page->lines.rows.count && rows[i + 1].position.file == path)
            continue;
        const struct source_file *file = source_files_get(page->annotation->sources, path);
        const char *name = name_shown(page->profile, path);
        if (path && file->problem && path != own_file && ++missing > MOST_MISSING_FILES)
            continue;
        if (!path)
            print_wrapped(page->out, TERMINAL_YELLOW,
                          "No source: %s code has no debug information (compile with -g).",
                          i + 1 < page->lines.rows.count ? "some of this" : "this");
        else if (file->problem)
            print_wrapped(page->out, TERMINAL_YELLOW, "No source: %s: %s (see --source-dir).", name,
                          file->problem);
        else if (file->is_newer || rows[i].position.line > file->lines.count)
            print_wrapped(page->out, TERMINAL_YELLOW,
                          "%s changed after the profile was made, so its lines may not match.",
                          name);
        else if (path == own_file && !page->code.problem && file->modified > page->code.modified)
            print_wrapped(page->out, TERMINAL_YELLOW,
                          "%s is newer than the program, so its lines may not match.", name);
    }
    if (missing > MOST_MISSING_FILES)
        print_wrapped(page->out, TERMINAL_YELLOW, "No source: %zu more of the inlined files.",
                      missing - MOST_MISSING_FILES);
}

/* Lists the machine code if there is any to be had, and says why not otherwise. */
static void open_code(struct page *page, const struct hot_spot_filter *filter, uint32_t object) {
    const char *path = name_shown(page->profile, object);
    if (!page->profile->has_addresses) {
        print_wrapped(page->out, TERMINAL_YELLOW,
                      "No machine code: the profile has no addresses (callgrind needs "
                      "--dump-instr=yes).");
        return;
    }
    hot_spots_collect(&page->instructions, page->analysis, BY_INSTRUCTION, filter);
    hot_spots_sort_by_position(&page->instructions, page->analysis);
    if (!page->instructions.rows.count || !ARRAY_LAST(&page->instructions.rows).position.address)
        return; /* an interpreted function */
    if (page->code.problem)
        print_wrapped(page->out, TERMINAL_YELLOW, "No machine code: %s: %s.", path,
                      page->code.problem);
    else if (!page->code.is_verified &&
             page->code.modified > page->annotation->sources->profile_time)
        print_wrapped(
            page->out, TERMINAL_YELLOW,
            "%s is newer than the profile. If it was rebuilt, this is not the code that ran.",
            path);
    if (!page->code.problem || !ARRAY_LAST(&page->lines.rows).position.line)
        listing_build(&page->listing, page->analysis, &page->code, page->instructions.rows.items,
                      page->instructions.rows.count);
}

static void free_page(struct page *page) {
    hot_spots_free(&page->lines);
    hot_spots_free(&page->instructions);
    ARRAY_FREE(&page->calls);
    ARRAY_FREE(&page->listing.instructions);
    ARRAY_FREE(&page->blocks);
    map_free(&page->line_rows);
    code_file_close(&page->code);
}

static bool calls_inlined(const struct call_graph *graph, const bool *members) {
    ARRAY_EACH (const struct call_edge, edge, &graph->edges) {
        if (members[edge->caller] && graph->nodes[edge->callee].is_inlined)
            return true;
    }
    return false;
}

/* Gathers the rows of the members and of the code that is inlined in them, without inlined calls.
 * Marks the functions of those rows. */
static struct profile_part machine_code_rows(const struct page *page, bool *functions) {
    struct profile_part rows = {0};
    ARRAY_EACH (struct profile_part *const, part, &page->profile->parts) {
        struct hosts hosts;
        hosts_find(&hosts, page->profile, *part);
        ARRAY_EACH (const struct profile_cost, cost, &(*part)->costs) {
            if (page->members[cost->function] ||
                page->members[hosts_at(&hosts, cost->function, cost->position.address)]) {
                ARRAY_PUSH(&rows.costs, *cost);
                functions[cost->function] = true;
            }
        }
        ARRAY_EACH (const struct profile_call, call, &(*part)->calls) {
            if (!hosts.is_inlined[call->callee] &&
                (page->members[call->caller] ||
                 page->members[hosts_at(&hosts, call->caller, call->site.address)])) {
                ARRAY_PUSH(&rows.calls, *call);
                functions[call->caller] = true;
            }
        }
        hosts_free(&hosts);
    }
    return rows;
}

static void collect_lines(struct page *page) {
    hot_spots_collect(&page->lines, page->analysis, BY_LINE,
                      &(struct hot_spot_filter){.functions = page->functions});
    hot_spots_sort_by_position(&page->lines, page->analysis);
}

/* A real function's machine code is listed whole, so its table is made from a profile that has just
 * those rows. Its shares are of their sum. */
static void print_whole_machine_code(const struct page *source, uint32_t object) {
    bool *functions = memory_allocate(source->profile->functions.count, sizeof *functions);
    struct profile_part rows = machine_code_rows(source, functions), *parts = &rows;
    struct profile profile = *source->profile;
    profile.parts.items = &parts;
    profile.parts.count = 1;
    struct analysis analysis = *source->analysis;
    analysis.profile = &profile;
    struct page page = {source->annotation,
                        &analysis,
                        &profile,
                        .out = source->out,
                        .is_narrow = source->is_narrow,
                        .members = source->members,
                        .functions = functions,
                        .inclusive = source->inclusive};
    ARRAY_EACH (const struct profile_cost, cost, &rows.costs)
        metrics_accumulate(&analysis.metrics, &profile, cost->values, page.self);
    collect_lines(&page);
    code_file_open(&page.code, &profile, object);
    open_code(&page, &(struct hot_spot_filter){.functions = functions}, object);
    if (page.listing.instructions.count)
        page_print_table(&page);
    free_page(&page);
    ARRAY_FREE(&rows.costs);
    ARRAY_FREE(&rows.calls);
    free(functions);
}

void annotation_print(const struct annotation *annotation, const bool *members, uint32_t costliest,
                      FILE *out) {
    const struct analysis *analysis = annotation->analysis;
    struct page page = {annotation, analysis,           analysis->profile,
                        .out = out, .members = members, .functions = members};
    uint32_t object = page.profile->functions.items[costliest].object;
    bool is_python = !strcmp(profile_text(page.profile, object), PYTHON_OBJECT_NAME);
    page.shows_inclusive = is_python || calls_inlined(&analysis->graph, members);
    page.is_narrow = terminal_width(out) < WIDE_TERMINAL;
    uint64_t calls = 0;
    for (size_t i = 0; i < analysis->graph.node_count; i++) {
        if (members[i]) {
            costs_add(page.self, analysis->graph.nodes[i].self, analysis->metrics.count);
            page.inclusive = cost_max(page.inclusive, analysis->graph.nodes[i].inclusive[0]);
            calls = cost_add(calls, analysis->graph.nodes[i].calls);
        }
    }
    page.inclusive = cost_max(page.inclusive, page.self[0]);
    struct hot_spot_filter filter = {.functions = members};
    collect_lines(&page);
    code_file_open(&page.code, page.profile, object);

    print_heading(&page, costliest, calls);
    print_source_problems(&page, page.profile->functions.items[costliest].file);
    if (!annotation->source_only && !page.shows_inclusive)
        open_code(&page, &filter, object);
    page_print_table(&page);
    if (!annotation->source_only && page.shows_inclusive && !is_python)
        print_whole_machine_code(&page, object);
    free_page(&page);
}
