/* simprof diff: what changed between two profiles, and a gate for continuous integration. */
#include "reports/analysis/circumstances.h"
#include "reports/analysis/native_time.h"
#include "reports/analysis/pacing.h"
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
    "the CPU, options, environment or libraries differ. The status is 1 if a limit is exceeded,\n"
    "125 if a profile cannot be read or a limit cannot be judged, and otherwise 0.\n"
    "\n"
    "Options:\n"
    "  -e, --event=EVENT,...  the events to show by function, or all; the first orders the rows\n"
    "  --fail-above=EVENT=PCT\n"
    "                         fail if the event's total grew by more than this percentage;\n"
    "                         give it again, or use commas, for several\n"
    "  --fail-above=EVENT@NAME=PCT, --fail-above=EVENT/call@NAME=PCT\n"
    "                         the same for the inclusive cost of each function or region that\n"
    "                         has this name or fits this glob, in all or per call\n"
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
    "  simprof diff --fail-above=Ir=0.5 --fail-above=Cycles=10 main.out branch.out\n"
    "  simprof diff --fail-above=Ir/call@parse=1 main.out branch.out\n"
    "  simprof diff --markdown main.out branch.out >> \"$GITHUB_STEP_SUMMARY\"\n";
// clang-format on

enum { TABLE_ROWS = 20, STATUS_ABOVE_LIMIT = 1 };

struct diff {
    struct profile_input inputs[SIDES];
    struct words events;
    struct hot_spot_filter filter;
    int64_t limit; /* negative if it was not given */
    bool markdown, json;
    struct gate gate;
    struct analysis analyses[SIDES], overviews[SIDES];
    struct comparison comparison;
    /* Every function's inclusive costs, for the gate. No filter applies to them. */
    struct analysis gated[SIDES];
    struct comparison functions;
    struct remarks warnings;
};

static void add_limits(struct diff *diff, const char *list) {
    if (!gate_add_limits(&diff->gate, list))
        message_fatal("--fail-above takes EVENT=PCT, EVENT@NAME=PCT or EVENT/call@NAME=PCT, such "
                      "as Ir=2.5, not '%s'",
                      list);
}

static void read_options(struct diff *diff, int argc, char **argv) {
    struct options options = options_start("diff", argc, argv);
    struct words operands = {0};
    diff->limit = -1;
    while (options_next_among(&options, &operands)) {
        if (option_value(&options, 'e', "event"))
            ARRAY_PUSH(&diff->events.all, options.value);
        else if (option_value(&options, 0, "fail-above"))
            add_limits(diff, options.value);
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
    add_to_both(diff, diff->gated, "Ir", false);
    ARRAY_EACH (const struct limit, limit, &diff->gate.limits) {
        add_to_both(diff, diff->overviews, limit->event, true);
        add_to_both(diff, diff->gated, limit->event, true);
    }
    add_all_to_both(diff, diff->overviews, &times, false);
    add_all_to_both(diff, diff->overviews, &usual, false);
    if (diff->json || !diff->overviews[OLD].metrics.count)
        add_all_to_both(diff, diff->overviews, &every, false);
    const struct metrics *common = &diff->overviews[OLD].metrics;
    if (!common->count)
        message_fatal("the profiles have no event in common");

    add_all_to_both(diff, diff->analyses, !named.count && diff->json ? common : &named, true);
    add_to_both(diff, diff->analyses, common->items[0].name, true);
    if (!named.count && !diff->gate.limits.count)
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
}

/* A second pair of call graphs takes time, so it is built only if something needs it. */
static bool compare_all_functions(struct diff *diff) {
    bool is_needed = pacing_is_possible(&diff->inputs[OLD].profile) &&
                     pacing_is_possible(&diff->inputs[NEW].profile) &&
                     diff->gated[OLD].metrics.count;
    ARRAY_EACH (const struct limit, limit, &diff->gate.limits)
        is_needed |= limit->name != NULL;
    diff->functions = (struct comparison){
        .sides = {&diff->gated[OLD], &diff->gated[NEW]}, .inclusive = true, .is_complete = true};
    for (enum side side = OLD; side < SIDES; side++) {
        struct analysis *analysis = &diff->gated[side];
        analysis->profile = &diff->inputs[side].profile;
        if (is_needed)
            call_graph_build(&analysis->graph, analysis->profile, &analysis->metrics);
    }
    if (is_needed)
        comparison_build(&diff->functions, &(struct hot_spot_filter){0});
    return is_needed;
}

/* A run that stopped early or lost counts costs less, and must not pass for that. */
static void check_runs_are_whole(const struct diff *diff, const struct limit *limit) {
    for (enum side side = OLD; side < SIDES; side++) {
        const struct profile *profile = &diff->inputs[side].profile;
        const char *path = diff->inputs[side].paths.all.items[0];
        const char *damage = profile_note(profile, PROFILE_NOTE_DAMAGED);
        if (!profile->functions.count)
            message_fatal("%s counted no %s, nor anything else", path, limit->event);
        if (damage)
            message_fatal("cannot judge the limits: in %s, %s", path, damage);
    }
    char *difference =
        circumstances_compare_endings(&diff->inputs[OLD].profile, &diff->inputs[NEW].profile);
    if (difference)
        message_fatal("cannot judge the limits: %s", difference);
}

static void apply_limits(struct diff *diff) {
    ARRAY_EACH (const struct limit, limit, &diff->gate.limits) {
        check_runs_are_whole(diff, limit);
        char *problem = gate_apply(&diff->gate, limit, &diff->functions, &diff->warnings);
        if (problem)
            message_fatal("cannot judge the limit on %s: %s", limit->name, problem);
    }
}

static void warn(struct diff *diff, bool has_all_functions) {
    const struct profile *old = &diff->inputs[OLD].profile, *new = &diff->inputs[NEW].profile;
    remark_on_endings(old, new, &diff->warnings);
    remark_on_settings(old, new, &diff->warnings);
    remark_on_events(old, new, false, &diff->warnings);
    remark_on_environment(old, new, &diff->warnings);
    remark_on_notices(old, "old", &diff->warnings);
    remark_on_notices(new, "new", &diff->warnings);
    remark_on_libraries(old, new, &diff->warnings);
    remark_on_tight_limits(&diff->gate, old, new, &diff->warnings);
    if (has_all_functions)
        remark_on_pacing(&diff->functions, &diff->gate, &diff->warnings);
    ARRAY_EACH (char *, warning, &diff->warnings.texts)
        message("warning: %s", *warning);
}

/* Failed limits are also reported on stderr, so that a CI job's log says why it failed even if the
 * report went to a file. */
static int check_verdicts(const struct diff *diff) {
    int status = 0;
    ARRAY_EACH (const struct verdict, verdict, &diff->gate.verdicts) {
        if (!verdict_fails(verdict))
            continue;
        status = STATUS_ABOVE_LIMIT;
        char *text = verdict_text(verdict);
        if (!isatty(STDOUT_FILENO))
            message("%s", text);
        free(text);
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
    bool has_all_functions = compare_all_functions(&diff);
    apply_limits(&diff);
    check_function_filter(&diff);
    comparison_build(&diff.comparison, &diff.filter);
    warn(&diff, has_all_functions);

    size_t count = diff.comparison.changes.count;
    size_t limit = diff.limit >= 0 ? (size_t)diff.limit : diff.json ? 0 : TABLE_ROWS;
    struct diff_view view = {
        .comparison = &diff.comparison,
        .shown = limit && limit < count ? limit : count,
        .paths = {diff.inputs[OLD].paths.all.items[0], diff.inputs[NEW].paths.all.items[0]},
        .overview = {&diff.overviews[OLD], &diff.overviews[NEW]},
        .warnings = &diff.warnings,
        .gate = &diff.gate,
    };
    (diff.json ? diff_write_json : diff.markdown ? diff_write_markdown : diff_print)(&view, stdout);
    comparison_free(&diff.comparison);
    int status = finish_standard_output();
    return status ? status : check_verdicts(&diff);
}

VERB(diff, .summary = "compare two profiles, and fail if one grew too much", .help = HELP,
     .main = diff_main);
