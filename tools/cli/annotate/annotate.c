/* simprof annotate: a function's source and machine code, with the costs of each line. */
#include "reports/analysis/names.h"
#include "reports/analysis/native_time.h"
#include "reports/views/report_view.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"
#include "tools/cli/annotate/annotation.h"
#include "tools/cli/function_search.h"
#include "tools/cli/profile_input.h"

#include <string.h>

// clang-format off
static const char HELP[] =
    "usage: simprof annotate [OPTIONS] SYMBOL [FILE...]\n"
    "\n"
    "Shows a function's source and disassembly, in basic blocks, with the costs of each line and\n"
    "instruction. SYMBOL is a name, which may lack its namespace and parameters, or a glob.\n"
    "With no file, it reads the newest profile in this folder.\n"
    "\n"
    "Options:\n"
    "  -e, --event=EVENT,...  the columns, or all; the first decides what is hot. The default is\n"
    "                         cycles, instructions, cache misses and mispredictions, or times\n"
    "                         for a function that is much in the kernel or waiting\n"
    "  --source               show only the source, in its own order\n"
    "  --source-dir=FOLDER    look for source files here too\n"
    "  --min-percent=PCT      leave out code below this share of the function; the default is\n"
    "                         0.5 for a long function and 0 for a short one\n"
    "  -a, --all              leave nothing out\n"
    "  -n, --limit=COUNT      show at most this many matching functions, or 0 for all; the\n"
    "                         default is 5\n"
    FILTER_OPTIONS_HELP
    INLINE_OPTION_HELP
    "\n"
    "Examples:\n"
    "  simprof annotate x_mul\n"
    "  simprof annotate --source -e D1mr,Dr 'Matrix::*' callgrind.out.4242\n"
    "  simprof annotate --object=libc.so --source-dir=glibc-2.36 malloc\n";
// clang-format on

enum { USUAL_LIMIT = 5 };

struct annotate {
    const char *symbol;
    struct profile_input input;
    struct words events;
    struct hot_spot_filter filter;
    size_t limit;
    struct source_files sources;
    struct analysis analysis;
    struct annotation annotation;
};

static void read_options(struct annotate *annotate, int argc, char **argv) {
    struct options options = options_start("annotate", argc, argv);
    struct words operands = {0};
    annotate->limit = USUAL_LIMIT;
    annotate->annotation.least_percent = -1;
    while (options_next_among(&options, &operands)) {
        if (option_value(&options, 'e', "event"))
            ARRAY_PUSH(&annotate->events.all, options.value);
        else if (option_flag(&options, 0, "source"))
            annotate->annotation.source_only = true;
        else if (option_value(&options, 0, "source-dir"))
            ARRAY_PUSH(&annotate->sources.folders, options.value);
        else if (option_value(&options, 0, "min-percent"))
            annotate->annotation.least_percent = option_percent(&options);
        else if (option_flag(&options, 'a', "all"))
            annotate->annotation.least_percent = 0;
        else if (option_value(&options, 'n', "limit"))
            annotate->limit = option_number(&options, 0, INT32_MAX);
        else if (!filter_option(&options, &annotate->filter) &&
                 !inline_option(&options, &annotate->input))
            option_unknown(&options);
    }
    if (!operands.all.count || !*operands.all.items[0])
        message_fatal("name a function to annotate; simprof report lists them");
    annotate->symbol = operands.all.items[0];
    for (size_t i = 1; i < operands.all.count; i++)
        ARRAY_PUSH(&annotate->input.paths.all, operands.all.items[i]);
    ARRAY_FREE(&operands.all);
}

static const char *row_name(const struct annotate *annotate, const struct hot_spot *row) {
    return name_shown(&annotate->input.profile, hot_spot_function(&annotate->analysis, row)->name);
}

static enum name_match row_match(const struct annotate *annotate, const struct hot_spot *row) {
    const enum name_match *others = annotate->analysis.other_matches;
    enum name_match own = name_match(row_name(annotate, row), annotate->symbol);
    return others && others[row->function] > own ? others[row->function] : own;
}

static _Noreturn void suggest(const struct annotate *annotate, const struct hot_spots *functions) {
    struct suggestions suggestions = {.typed = annotate->symbol};
    ARRAY_EACH (const struct hot_spot, row, &functions->rows)
        suggestions_offer(&suggestions, row_name(annotate, row));
    message_fatal("no function '%s' in %s; %s", annotate->symbol,
                  annotate->input.paths.all.items[0],
                  suggestions_finish(&suggestions, NO_SUCH_FUNCTION));
}

/* Keeps the functions that match the symbol best, costliest first. */
static void find_functions(struct annotate *annotate, struct hot_spots *functions) {
    hot_spots_collect(functions, &annotate->analysis, BY_FUNCTION, &annotate->filter);
    hot_spots_sort_by_cost(functions, &annotate->analysis, false);
    function_search_other_names(&annotate->analysis, annotate->symbol);
    enum name_match best = NAME_DIFFERS;
    ARRAY_EACH (const struct hot_spot, row, &functions->rows) {
        enum name_match match = row_match(annotate, row);
        best = match > best ? match : best;
    }
    if (best <= NAME_CONTAINS)
        suggest(annotate, functions);
    size_t kept = 0;
    ARRAY_EACH (const struct hot_spot, row, &functions->rows) {
        if (row_match(annotate, row) == best)
            functions->rows.items[kept++] = *row;
    }
    functions->rows.count = kept;
}

/* Cachegrind's files name no objects, and list a function once for each source file that was
 * inlined into it. Such entries are copies of one function. */
static bool is_copy(const struct annotate *annotate, const struct hot_spot *a,
                    const struct hot_spot *b) {
    const struct profile_function *first = hot_spot_function(&annotate->analysis, a);
    const struct profile_function *second = hot_spot_function(&annotate->analysis, b);
    size_t length = name_stable_length(row_name(annotate, a));
    const char *marks[] = {inlined_mark(row_name(annotate, a)),
                           inlined_mark(row_name(annotate, b))};
    return first->object == second->object &&
           (marks[0] && marks[1] ? !strcmp(marks[0], marks[1]) : marks[0] == marks[1]) &&
           (first->file == second->file || !annotate->analysis.graph.edges.count) &&
           length == name_stable_length(row_name(annotate, b)) &&
           strncmp(row_name(annotate, a), row_name(annotate, b), length) == 0;
}

static void print_functions(const struct annotate *annotate, struct hot_spots *functions) {
    size_t function_count = annotate->input.profile.functions.count;
    for (size_t shown = 0; functions->rows.count; shown++) {
        if (annotate->limit && shown == annotate->limit) {
            fflush(stdout);
            message("%zu more functions match; -n 0 shows all", functions->rows.count);
            return;
        }
        bool *members = memory_allocate(function_count, sizeof *members);
        struct hot_spot costliest = functions->rows.items[0];
        size_t left = 0;
        ARRAY_EACH (const struct hot_spot, row, &functions->rows) {
            members[row->function] = is_copy(annotate, &costliest, row);
            if (!members[row->function])
                functions->rows.items[left++] = *row;
        }
        functions->rows.count = left;
        fputs(shown ? "\n" : "", stdout);
        annotation_print(&annotate->annotation, members, costliest.function, stdout);
        free(members);
    }
}

/* Goes by the time of the costliest function that matches, with all that it calls. */
static void choose_usual_metrics(struct annotate *annotate) {
    enum { ACTIVE, USER, KERNEL, BLOCKED };
    struct analysis *analysis = &annotate->analysis;
    if (focus_of_split(time_of_threads(analysis->profile)) != FOCUS_CYCLES) {
        metrics_add_times(&analysis->metrics, analysis->profile, FOCUS_ACTIVE);
        call_graph_build(&analysis->graph, analysis->profile, &analysis->metrics);
        struct hot_spots functions;
        find_functions(annotate, &functions);
        const uint64_t *costs = functions.rows.items[0].inclusive;
        enum time_focus focus =
            focus_of_split((struct time_split){costs[USER], costs[KERNEL], costs[BLOCKED]});
        hot_spots_free(&functions);
        call_graph_free(&analysis->graph);
        if (focus != FOCUS_CYCLES) {
            metrics_add(&analysis->metrics, analysis->profile, "Faults");
            return;
        }
        analysis->metrics.count = 0;
    }
    metrics_add_overview(&analysis->metrics, analysis->profile);
}

static int annotate_main(int argc, char **argv) {
    static struct annotate annotate;
    read_options(&annotate, argc, argv);
    profile_input_read(&annotate.input);

    const struct profile *profile = &annotate.input.profile;
    struct analysis *analysis = &annotate.analysis;
    choose_events(&analysis->metrics, profile, annotate.input.paths.all.items[0], &annotate.events);
    analysis->profile = annotate.sources.profile = profile;
    if (!analysis->metrics.count)
        choose_usual_metrics(&annotate);
    call_graph_build(&analysis->graph, profile, &analysis->metrics);
    annotate.sources.profile_time = annotate.input.modified;
    annotate.annotation.analysis = analysis;
    annotate.annotation.sources = &annotate.sources;

    struct hot_spots functions;
    find_functions(&annotate, &functions);
    print_notices(stdout, profile);
    print_functions(&annotate, &functions);
    hot_spots_free(&functions);
    source_files_free(&annotate.sources);
    return finish_standard_output();
}

VERB(annotate, .summary = "show a function's source and machine code with their costs",
     .help = HELP, .main = annotate_main);
