/* Seeded properties. Any profile that is written reads back the same. And for any program's calls,
 * inclusive costs are exact from outermost arcs, and sound bounds from arcs as callgrind has them.
 */
#include "reports/analysis/hot_spots.h"
#include "reports/base/text.h"
#include "reports/callgrind/callgrind_reader.h"
#include "reports/callgrind/callgrind_writer.h"
#include "tests/unit/unit.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ROUNDS = 300 };

static unsigned seed;

static uint32_t below(uint32_t limit) {
    return (uint32_t)rand_r(&seed) % limit;
}

static uint64_t any_size(unsigned most_bits) {
    uint64_t bits = (uint64_t)below(1U << 30) << 34 | (uint64_t)below(1U << 30) << 4 | below(16);
    return below(3) ? bits >> (63 - below(most_bits)) : 0;
}

/* Names that look like the format's own syntax, or would end its line. */
static uint32_t any_name(struct profile *profile) {
    static const char *const names[] = {"",
                                        "main",
                                        "(1)",
                                        "(2) f",
                                        "(below main)",
                                        "a\nfn=b",
                                        "totals: 1",
                                        "#x",
                                        "f(int, *)",
                                        "caf\xc3\xa9",
                                        "\xff",
                                        "\033[2J\rx",
                                        "12 34",
                                        "a=b: c",
                                        "dir/a.c",
                                        "f'2",
                                        "+",
                                        "*",
                                        "\xef\xbb\xbfmark",
                                        "f [cut]",
                                        "f [in a]",
                                        "m [module]",
                                        "(cut calls)",
                                        "other/a.c",
                                        "<module>",
                                        "[python]",
                                        "[x]/a.c"};
    return profile_string(profile, names[below(sizeof names / sizeof *names)]);
}

static struct profile_position any_position(struct profile *profile) {
    uint64_t address = below(2) ? 0x1000 + below(64) : any_size(64);
    return (struct profile_position){profile->has_addresses ? address : 0, any_name(profile),
                                     profile->has_lines ? (uint32_t)any_size(below(2) ? 5 : 32)
                                                        : 0};
}

static void add_any_part(struct profile *profile) {
    struct profile_part *part = profile_add_part(profile);
    *part = (struct profile_part){.pid = 1 + (int32_t)below(9),
                                  .tid = (int32_t)below(9),
                                  .name = any_name(profile),
                                  .number = below(3)};
    for (uint32_t left = below(40); left; left--) {
        uint64_t values[PROFILE_MAX_EVENTS];
        for (size_t i = 0; i < profile->event_count; i++)
            values[i] = any_size(56);
        uint32_t function = below((uint32_t)profile->functions.count);
        struct profile_call call = {any_position(profile),
                                    any_position(profile),
                                    function,
                                    below((uint32_t)profile->functions.count),
                                    any_size(56),
                                    0};
        call.target.file = 0;
        values[below((uint32_t)profile->event_count)] |= 1;
        if (below(3))
            profile_add_cost(profile, part, function, call.site, values);
        if (!below(3))
            profile_add_call(profile, part, call, values);
    }
    profile_normalize(profile, part);
}

static void make_any_profile(struct profile *profile) {
    profile->creator = profile_string(profile, "simprof test");
    profile->has_addresses = below(2);
    profile->has_lines = !profile->has_addresses || below(2);
    profile->outermost_calls = below(2);
    for (uint32_t i = 1 + below(below(4) ? 14 : PROFILE_MAX_EVENTS); i; i--)
        profile_add_event(profile, text_count(i).text, NULL);
    for (uint32_t i = 1 + below(8); i; i--)
        profile_add_function(profile, (struct profile_function){
                                          any_name(profile), any_name(profile), any_name(profile)});
    for (uint32_t i = 1 + below(3); i; i--)
        add_any_part(profile);
}

static void spell_place(FILE *out, const struct profile *profile, uint32_t index,
                        struct profile_position position) {
    const struct profile_function *function = &profile->functions.items[index];
    uint32_t strings[] = {function->name, function->file, function->object, position.file};
    for (size_t i = 0; i < 4; i++) {
        text_write_terminal(out, profile_text(profile, strings[i]));
        putc('|', out);
    }
    fprintf(out, "%" PRIx64 ":%" PRIu32 " ", position.address, position.line);
}

static void spell_values(FILE *out, const struct profile *profile, uint32_t values) {
    for (size_t i = 0; i < profile->event_count; i++)
        fprintf(out, " %" PRIu64, profile_value(profile, values, i));
    putc('\n', out);
}

/* The profile as text that depends on none of its numberings. */
static char *spell(const struct profile *profile) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "%zu %d\n", profile->event_count, profile->outermost_calls);
    ARRAY_EACH (struct profile_part *const, each, &profile->parts) {
        const struct profile_part *part = *each;
        fprintf(out, "part %d %d %" PRIu32 " ", part->pid, part->tid, part->number);
        text_write_terminal(out, profile_text(profile, part->name));
        ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
            spell_place(out, profile, cost->function, cost->position);
            spell_values(out, profile, cost->values);
        }
        ARRAY_EACH (const struct profile_call, call, &part->calls) {
            spell_place(out, profile, call->caller, call->site);
            spell_place(out, profile, call->callee, call->target);
            fprintf(out, "x%" PRIu64, call->count ? call->count : 1); /* as it is written */
            spell_values(out, profile, call->values);
        }
    }
    fclose(out);
    return text;
}

static void what_is_written_is_read(void **state) {
    (void)state;
    for (unsigned round = 0; round < ROUNDS; round++) {
        struct profile written = {0}, read = {0};
        struct callgrind_problem problem;
        seed = round;
        make_any_profile(&written);
        int fd = memfd_create("profile", 0);
        assert_int_equal(callgrind_write(&written, NULL, fd), 0);
        lseek(fd, 0, SEEK_SET);
        bool accepted = callgrind_read(&read, fd, &problem);
        assert_string_equal(problem.text, "");
        assert_true(accepted);
        char *before = spell(&written), *after = spell(&read);
        assert_string_equal(after, before);
        free(before);
        free(after);
        profile_free(&written);
        profile_free(&read);
    }
}

/* A made-up execution, which knows the true inclusive costs because it sees every stack. */
enum { FUNCTIONS = 9, OBJECTS = 3, DEEPEST = 7 };

enum arcs { OUTERMOST_ARCS, EVERY_ARC, EVERY_ARC_WITH_LEVELS };

struct execution {
    struct profile profile;
    enum arcs arcs;
    uint16_t may_call[FUNCTIONS];
    unsigned active[FUNCTIONS], active_in[OBJECTS];
    uint64_t inclusive[FUNCTIONS], inclusive_of[OBJECTS];
};

static uint64_t execute(struct execution *run, uint32_t caller, uint32_t function, unsigned depth) {
    struct profile *profile = &run->profile;
    bool is_outermost = !run->active[function]++;
    bool enters_object = !run->active_in[function % OBJECTS]++;
    uint32_t node =
        run->arcs == EVERY_ARC_WITH_LEVELS && !is_outermost ? FUNCTIONS + function : function;
    uint64_t cost = 1 + below(100);
    profile_add_cost(profile, profile->parts.items[0], node, (struct profile_position){0}, &cost);
    for (uint32_t tries = 0; depth < DEEPEST && tries < 6; tries++) {
        uint32_t callee = below(FUNCTIONS);
        if (run->may_call[function] >> callee & 1)
            cost += execute(run, node, callee, depth + 1);
    }
    run->active[function]--;
    run->active_in[function % OBJECTS]--;
    run->inclusive[function] += is_outermost ? cost : 0;
    run->inclusive_of[function % OBJECTS] += enters_object ? cost : 0;
    uint64_t charged = is_outermost || run->arcs != OUTERMOST_ARCS ? cost : 0;
    if (depth)
        profile_add_call(profile, profile->parts.items[0],
                         (struct profile_call){.caller = caller, .callee = node, .count = 1},
                         &charged);
    return cost;
}

static void start_execution(struct execution *run) {
    struct profile *profile = &run->profile;
    profile->outermost_calls = run->arcs == OUTERMOST_ARCS;
    profile_add_event(profile, "Ir", NULL);
    profile_add_part(profile);
    for (uint32_t i = 0; i < (run->arcs == EVERY_ARC_WITH_LEVELS ? 2 : 1) * FUNCTIONS; i++) {
        char name[] = {(char)('a' + i % FUNCTIONS), i < FUNCTIONS ? 0 : '\'', '2', 0};
        char object[] = {(char)('A' + i % OBJECTS), 0};
        profile_add_function(profile, (struct profile_function){profile_string(profile, name), 0,
                                                                profile_string(profile, object)});
    }
    for (size_t i = 0; i < FUNCTIONS; i++) { /* nothing calls function 0, as nothing calls _start */
        uint32_t some = below(1 << FUNCTIONS), others = below(1 << FUNCTIONS);
        run->may_call[i] = (uint16_t)((i ? some & others : some) & ~1U);
    }
}

static void check_row(const struct hot_spot *row, uint64_t truth, uint64_t total) {
    assert_in_range(row->inclusive[0], truth, row->is_approximate ? total : truth);
}

static void inclusive_costs_are_exact_or_marked_bounds(void **state) {
    (void)state;
    static struct analysis analysis;
    size_t approximate = 0;
    for (unsigned round = 0; round < 3 * ROUNDS; round++) {
        struct execution run = {.arcs = round % 3};
        seed = round / 3;
        start_execution(&run);
        uint64_t total = execute(&run, 0, 0, 0);
        analysis = (struct analysis){.profile = &run.profile};
        metrics_add(&analysis.metrics, &run.profile, "Ir");
        call_graph_build(&analysis.graph, &run.profile, &analysis.metrics);

        struct hot_spots spots;
        hot_spots_collect(&spots, &analysis, BY_FUNCTION, &(struct hot_spot_filter){0});
        ARRAY_EACH (const struct hot_spot, row, &spots.rows) {
            if (row->function >= FUNCTIONS)
                break;
            check_row(row, run.inclusive[row->function], total);
            assert_true(run.arcs == EVERY_ARC || !row->is_approximate);
            approximate += row->is_approximate;
        }
        hot_spots_free(&spots);
        hot_spots_collect(&spots, &analysis, BY_OBJECT, &(struct hot_spot_filter){0});
        ARRAY_EACH (const struct hot_spot, row, &spots.rows)
            check_row(row, run.inclusive_of[row->function % OBJECTS], total);
        hot_spots_free(&spots);
        call_graph_free(&analysis.graph);
        profile_free(&run.profile);
    }
    assert_true(approximate > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_is_read),
        cmocka_unit_test(inclusive_costs_are_exact_or_marked_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
