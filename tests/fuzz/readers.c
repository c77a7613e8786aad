/* The body of both readers' fuzzers, which a unit test runs too. See readers.h. */
#include "tests/fuzz/readers.h"

#include "reports/analysis/merge.h"
#include "reports/base/output_file.h"
#include "reports/callgrind/callgrind_reader.h"
#include "reports/callgrind/callgrind_writer.h"
#include "reports/perf_data/reader.h"
#include "reports/perf_data/sample_reader.h"
#include "reports/views/diff_view.h"
#include "reports/views/html_page.h"
#include "reports/views/report_view.h"
#include "tools/cli/annotate/annotation.h"
#include "tools/cli/annotate/blocks.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : broken(#condition))

static _Noreturn void broken(const char *condition) {
    fprintf(stderr, "broken invariant: %s\n", condition);
    abort();
}

/* A slash between digits stays, for jcnd= lines, and so does the one in zstd's magic number. */
static uint8_t *without_paths(const uint8_t *bytes, size_t size) {
    uint8_t *copy = memory_allocate(size + 1, 1);
    for (size_t i = 0; i < size; i++) {
        bool parts_digits = i && i + 1 < size && isdigit(bytes[i - 1]) && isdigit(bytes[i + 1]);
        bool is_magic = i >= 2 && i + 1 < size && !memcmp(bytes + i - 2, "\x28\xb5/\xfd", 4);
        copy[i] = bytes[i] == '/' && !parts_digits && !is_magic ? '_' : bytes[i];
    }
    return copy;
}

static void check_rows(const struct analysis *analysis, const struct hot_spots *spots) {
    for (size_t i = 0; i < analysis->metrics.count; i++) {
        uint64_t sum = 0;
        ARRAY_EACH (const struct hot_spot, row, &spots->rows) {
            REQUIRE(row->self[i] <= row->inclusive[i]);
            REQUIRE(row->inclusive[i] <= analysis->graph.totals[i]);
            sum = cost_add(sum, row->self[i]);
        }
        REQUIRE(sum == analysis->graph.totals[i] || spots->grouping == BY_SYSTEM_CALL);
    }
}

static void exercise_rows(const struct analysis *analysis, enum grouping grouping, FILE *out) {
    static const char *const paths[] = {"input"};
    struct hot_spots spots;
    hot_spots_collect(&spots, analysis, grouping == BY_BLOCK ? BY_INSTRUCTION : grouping,
                      &(struct hot_spot_filter){0});
    if (grouping == BY_BLOCK)
        blocks_fold(&spots, analysis);
    hot_spots_sort_by_cost(&spots, analysis, grouping % 2);
    check_rows(analysis, &spots);
    bool by_function = grouping == BY_FUNCTION;
    struct report_view view = {.analysis = analysis,
                               .spots = &spots,
                               .shown = cost_min(spots.rows.count, 4),
                               .callers = by_function,
                               .callees = by_function,
                               .paths = paths,
                               .path_count = 1};
    report_print(&view, out);
    report_write_json(&view, out);
    report_write_csv(&view, out);
    hot_spots_free(&spots);
}

static void exercise_source(const struct analysis *analysis, const struct stacks *stacks,
                            FILE *out) {
    struct source_files sources = {.profile = analysis->profile};
    html_page_write(&(struct html_page){analysis, stacks, .sources = &sources}, out);
    for (uint32_t i = 0; i < analysis->graph.node_count && i < 4; i++) {
        bool *members = memory_allocate(analysis->graph.node_count, sizeof *members);
        members[i] = true;
        annotation_print(&(struct annotation){analysis, &sources, i == 1, i % 3 * 20.0 - 1},
                         members, i, out);
        free(members);
    }
    source_files_free(&sources);
}

static void analyse(struct analysis *analysis, const struct profile *profile) {
    analysis->profile = profile;
    analysis->metrics.count = 0;
    metrics_add_all(&analysis->metrics, profile);
    call_graph_build(&analysis->graph, profile, &analysis->metrics);
}

static void exercise_diff(const struct analysis *old, const struct analysis *new, FILE *out) {
    struct comparison comparison = {.sides = {old, new}};
    struct remarks warnings = {0};
    static const struct gate no_gate;
    comparison_build(&comparison, &(struct hot_spot_filter){0});
    remark_on_libraries(old->profile, new->profile, &warnings);
    struct diff_view view = {&comparison, comparison.changes.count, {"old", "new"},
                             {old, new},  .warnings = &warnings,    .gate = &no_gate};
    diff_print(&view, out);
    diff_write_markdown(&view, out);
    diff_write_json(&view, out);
    remarks_free(&warnings);
    comparison_free(&comparison);
}

/* What `report -o` writes must be readable, and must cost the same. */
static void exercise_rewrite(struct profile *profile, struct profile *again) {
    int fd = memfd_create("profile", 0);
    merge_parts(profile);
    profile->creator = profile_string(profile, "simprof");
    REQUIRE(callgrind_write(profile, NULL, fd) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    struct callgrind_problem problem;
    if (!callgrind_read(again, fd, &problem))
        broken(problem.text);
    REQUIRE(again->parts.count == 1);
    REQUIRE(!memcmp(again->parts.items[0]->totals, profile->parts.items[0]->totals,
                    sizeof again->parts.items[0]->totals));
}

static void exercise_profile(struct profile *profile, const struct stacks *stacks) {
    static struct analysis once, twice;
    FILE *out = fopen("/dev/null", "we");
    setenv("COLUMNS", profile->functions.count % 2 ? "20" : "80", 1);
    analyse(&once, profile);
    for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
        exercise_rows(&once, grouping, out);
    exercise_source(&once, stacks, out);
    for (uint32_t event = 0; event < stacks->events.count; event++)
        stacks_write_folded(stacks, event, out);

    struct profile again = {0};
    struct remarks remarks = {0};
    exercise_rewrite(profile, &again);
    if (!merge_profiles(&again, profile, &remarks)) {
        twice = (struct analysis){.profile = &again, .metrics = once.metrics};
        call_graph_build(&twice.graph, &again, &twice.metrics);
        exercise_diff(&once, &twice, out);
        call_graph_free(&twice.graph);
    }
    remarks_free(&remarks);
    profile_free(&again);
    call_graph_free(&once.graph);
    fclose(out);
}

bool exercise_callgrind(const uint8_t *bytes, size_t size) {
    uint8_t *copy = without_paths(bytes, size);
    int fd = memfd_create("profile", 0);
    REQUIRE(output_write(fd, copy, size) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    bool is_compressed = size >= 2 && copy[0] == 0x1f && copy[1] == 0x8b; /* may hide slashes */
    free(copy);
    struct profile profile = {0};
    struct callgrind_problem problem;
    bool accepted = callgrind_read(&profile, fd, &problem);
    REQUIRE(accepted || *problem.text);
    if (accepted && !is_compressed)
        exercise_profile(&profile, &(struct stacks){0});
    profile_free(&profile);
    return accepted;
}

bool exercise_perf_data(const uint8_t *bytes, size_t size) {
    uint8_t *copy = without_paths(bytes, size);
    char *error = NULL;
    struct perf_data *data = perf_data_parse(copy, size, &error);
    REQUIRE(data || error);
    struct profile profile = {0};
    struct stacks stacks = {0};
    struct remarks remarks = {0};
    bool is_compressed = data && ((const struct reader *)data)->inflated.count; /* may hide paths */
    bool accepted = data && (is_compressed || !samples_read(data, &profile, &stacks, &remarks));
    if (accepted && !is_compressed)
        exercise_profile(&profile, &stacks);
    if (data)
        perf_data_close(data);
    remarks_free(&remarks);
    stacks_free(&stacks);
    profile_free(&profile);
    free(error);
    free(copy);
    return accepted;
}
