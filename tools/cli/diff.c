/* simprof diff: what changed between two profiles, and a gate for continuous integration. */
#include "reports/analysis/native_time.h"
#include "reports/views/diff_view.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"
#include "tools/cli/function_search.h"
#include "tools/cli/profile_input.h"

#include <string.h>
#include <unistd.h>

// clang-format off
static const char HELP[] =
    "usage: simprof diff [OPTIONS] OLD NEW\n"
    "\n"
    "Compares two profiles: the totals, then the functions that changed, largest change first.\n"
    "Functions are matched by name, so the program may have been rebuilt or moved. It warns if\n"
    "the CPU, options or libraries differ. The status is 1 if a limit is exceeded, 125 if a\n"
    "profile cannot be read, and otherwise 0.\n"
    "\n"
    "Options:\n"
    "  -e, --event=EVENT,...  the events to show by function, or all; the first orders the rows\n"
    "  --fail-above=EVENT=PCT\n"
    "                         fail if the event's total grew by more than this percentage;\n"
    "                         give it again, or use commas, for several\n"
    "  -i, --inclusive        compare inclusive costs, which count what a function calls\n"
    "  -n, --limit=ROWS       at most this many functions, or 0 for all; the default is 20 for\n"
    "                         a table and all for JSON\n"
    FILTER_OPTIONS_HELP
    INLINE_OPTION_HELP
    "  --markdown             print Markdown for a pull request\n"
    "  --json                 print JSON\n"
    "\n"
    "Examples:\n"
    "  simprof diff before.out after.out\n"
    "  simprof diff --fail-above=Cycles=2 --fail-above=Ir=0.5 main.out branch.out\n"
    "  simprof diff --markdown main.out branch.out >> \"$GITHUB_STEP_SUMMARY\"\n";
// clang-format on

enum { TABLE_ROWS = 20, STATUS_ABOVE_LIMIT = 1 };

struct diff {
    struct profile_input inputs[SIDES];
    struct words events;
    struct hot_spot_filter filter;
    int64_t limit; /* negative if it was not given */
    bool markdown, json;
    ARRAY(struct gate) gates;
    struct analysis analyses[SIDES], overviews[SIDES];
    struct comparison comparison;
    struct remarks warnings;
};

static void add_gates(struct diff *diff, const char *list) {
    for (char *rest = memory_copy_string(list), *word; (word = strsep(&rest, ","));) {
        struct gate gate = {.event = strsep(&word, "=")};
        gate.percent = word;
        if (!*gate.event || !gate.percent || !gate_parse_percent(&gate))
            message_fatal("--fail-above takes EVENT=PCT, such as Cycles=2.5, not '%s'", list);
        ARRAY_PUSH(&diff->gates, gate);
    }
}

static void read_options(struct diff *diff, int argc, char **argv) {
    struct options options = options_start("diff", argc, argv);
    struct words operands = {0};
    diff->limit = -1;
    while (options_next_among(&options, &operands)) {
        if (option_value(&options, 'e', "event"))
            ARRAY_PUSH(&diff->events.all, options.value);
        else if (option_value(&options, 0, "fail-above"))
            add_gates(diff, options.value);
        else if (option_flag(&options, 'i', "inclusive"))
            diff->comparison.inclusive = true;
        else if (option_value(&options, 'n', "limit"))
            diff->limit = (int64_t)option_number(&options, 0, INT32_MAX);
        else if (option_flag(&options, 0, "markdown"))
            diff->markdown = true;
        else if (option_flag(&options, 0, "json"))
            diff->json = true;
        else if (!filter_option(&options, &diff->filter) &&
                 !inline_option(&options, &diff->inputs[OLD]))
            option_unknown(&options);
    }
    if (diff->markdown && diff->json)
        message_fatal("choose one of --markdown and --json");
    if (operands.all.count != SIDES)
        message_fatal(
            "diff takes two profiles, OLD and NEW; to profile diff(1), use simprof run diff");
    for (enum side side = OLD; side < SIDES; side++)
        ARRAY_PUSH(&diff->inputs[side].paths.all, operands.all.items[side]);
    diff->inputs[NEW].stacks.hides_inlined = diff->inputs[OLD].stacks.hides_inlined;
    ARRAY_FREE(&operands.all);
}

/* Adds an event to both sides. If one lacks it, that is an error only if the user named it. */
static void add_to_both(const struct diff *diff, struct analysis analyses[SIDES], const char *name,
                        bool is_required) {
    struct metric found[SIDES];
    for (enum side side = OLD; side < SIDES; side++) {
        const struct profile *profile = &diff->inputs[side].profile;
        if (metric_find(profile, name, &found[side]))
            continue;
        if (is_required)
            message_fatal("%s has no event '%s'; it has %s", diff->inputs[side].paths.all.items[0],
                          name, metric_known_names(profile));
        return;
    }
    size_t count = analyses[OLD].metrics.count;
    metrics_add(&analyses[OLD].metrics, &diff->inputs[OLD].profile, name);
    if (analyses[OLD].metrics.count > count)
        analyses[NEW].metrics.items[analyses[NEW].metrics.count++] = found[NEW];
}

static void add_all_to_both(const struct diff *diff, struct analysis analyses[SIDES],
                            const struct metrics *metrics, bool is_required) {
    for (size_t i = 0; i < metrics->count; i++)
        add_to_both(diff, analyses, metrics->items[i].name, is_required);
}

/* Functions are compared in the events that the user named, or else in the first event that has a
 * limit. Without either, a table for people goes by time if that outweighs cycles. */
static void choose_metrics(struct diff *diff) {
    static struct metrics named, usual, every, times, ranked;
    const struct profile *old = &diff->inputs[OLD].profile;
    choose_events(&named, old, diff->inputs[OLD].paths.all.items[0], &diff->events);
    enum time_focus focus = cost_max(focus_of_run(old), focus_of_run(&diff->inputs[NEW].profile));
    if (!diff->json && focus != FOCUS_CYCLES && time_split_total(time_of_threads(old)))
        metrics_add_times(&times, old, focus);
    metrics_add_overview(&usual, old);
    metrics_add_all(&every, old);

    add_all_to_both(diff, diff->overviews, &named, true);
    ARRAY_EACH (struct gate, gate, &diff->gates)
        add_to_both(diff, diff->overviews, gate->event, true);
    add_all_to_both(diff, diff->overviews, &times, false);
    add_all_to_both(diff, diff->overviews, &usual, false);
    if (diff->json || !diff->overviews[OLD].metrics.count)
        add_all_to_both(diff, diff->overviews, &every, false);
    const struct metrics *common = &diff->overviews[OLD].metrics;
    if (!common->count)
        message_fatal("the profiles have no event in common");

    add_all_to_both(diff, diff->analyses, !named.count && diff->json ? common : &named, true);
    add_to_both(diff, diff->analyses, common->items[0].name, true);
    if (!named.count && !diff->gates.count)
        add_all_to_both(diff, diff->analyses, &times, false);
    ranked = diff->analyses[OLD].metrics;
    metrics_rank_without_idle(&ranked, old);
    add_all_to_both(diff, diff->analyses, &ranked, true);
    diff->analyses[OLD].metrics.rank = ranked.rank;
}

static void measure(struct diff *diff, enum side side) {
    const struct profile *profile = &diff->inputs[side].profile;
    struct analysis *analysis = &diff->analyses[side], *overview = &diff->overviews[side];
    analysis->profile = profile;
    call_graph_build(&analysis->graph, profile, &analysis->metrics);
    function_search_other_names(analysis, diff->filter.function);
    diff->comparison.sides[side] = analysis;
    for (size_t i = 0; i < overview->metrics.count; i++)
        overview->graph.totals[i] = metric_total(profile, &overview->metrics.items[i]);
    ARRAY_EACH (struct gate, gate, &diff->gates) {
        struct metric metric;
        metric_find(profile, gate->event, &metric);
        gate->totals[side] = metric_total(profile, &metric);
        if (!profile->functions.count) /* a run that measured nothing must not pass */
            message_fatal("%s counted no %s, nor anything else",
                          diff->inputs[side].paths.all.items[0], gate->event);
    }
}

/* Failed limits are also reported on stderr, so that a CI job's log says why it failed even if the
 * report went to a file. */
static int check_gates(const struct diff *diff) {
    int status = 0;
    ARRAY_EACH (const struct gate, gate, &diff->gates) {
        if (!gate_fails(gate))
            continue;
        status = STATUS_ABOVE_LIMIT;
        char *verdict = gate_verdict(gate);
        if (!isatty(STDOUT_FILENO))
            message("%s", verdict);
        free(verdict);
    }
    return status;
}

static void check_function_filter(const struct diff *diff) {
    struct suggestions filter = {.typed = diff->filter.function};
    bool finds_any = !filter.typed || function_search_finds_any(&diff->analyses[NEW], &filter) ||
                     function_search_finds_any(&diff->analyses[OLD], &filter);
    char *advice = suggestions_finish(&filter, NO_SUCH_FUNCTION);
    if (!finds_any)
        message("no function '%s' in either profile; %s", filter.typed, advice);
    free(advice);
}

static int diff_main(int argc, char **argv) {
    static struct diff diff;
    read_options(&diff, argc, argv);
    profile_input_read(&diff.inputs[OLD]);
    profile_input_read(&diff.inputs[NEW]);
    profiles_fold_to_match(&diff.inputs[OLD].profile, &diff.inputs[NEW].profile);
    choose_metrics(&diff);
    measure(&diff, OLD);
    measure(&diff, NEW);
    check_function_filter(&diff);
    comparison_build(&diff.comparison, &diff.filter);
    remark_on_settings(&diff.inputs[OLD].profile, &diff.inputs[NEW].profile, &diff.warnings);
    remark_on_events(&diff.inputs[OLD].profile, &diff.inputs[NEW].profile, false, &diff.warnings);
    remark_on_notices(&diff.inputs[OLD].profile, "old", &diff.warnings);
    remark_on_notices(&diff.inputs[NEW].profile, "new", &diff.warnings);
    remark_on_libraries(&diff.inputs[OLD].profile, &diff.inputs[NEW].profile, &diff.warnings);
    ARRAY_EACH (char *, warning, &diff.warnings.texts)
        message("warning: %s", *warning);

    size_t count = diff.comparison.changes.count;
    size_t limit = diff.limit >= 0 ? (size_t)diff.limit : diff.json ? 0 : TABLE_ROWS;
    struct diff_view view = {
        .comparison = &diff.comparison,
        .shown = limit && limit < count ? limit : count,
        .paths = {diff.inputs[OLD].paths.all.items[0], diff.inputs[NEW].paths.all.items[0]},
        .overview = {&diff.overviews[OLD], &diff.overviews[NEW]},
        .warnings = &diff.warnings,
        .gates = diff.gates.items,
        .gate_count = diff.gates.count,
    };
    (diff.json ? diff_write_json : diff.markdown ? diff_write_markdown : diff_print)(&view, stdout);
    comparison_free(&diff.comparison);
    int status = finish_standard_output();
    return status ? status : check_gates(&diff);
}

VERB(diff, .summary = "compare two profiles, and fail if one grew too much", .help = HELP,
     .main = diff_main);
