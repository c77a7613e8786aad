/* Stepping, counting and watching native runs of kernels whose counts are known. */
#include "isa/host/kernels.h"
#include "tests/unit/unit.h"
#include "tools/host/measure.h"
#include "tools/host/stepper.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char folder[] = "/tmp/simprof-native-XXXXXX";
static struct string_pool files;
static struct streams streams;
static struct kernel_image image;
static char *arguments[] = {"./program", NULL};
static const struct native_command command = {"./program", arguments, &streams};

static void build_kernel(enum host_kernel kernel, uint64_t rounds) {
    host_kernel_build(kernel, rounds, &image);
    int fd = open("program", O_WRONLY | O_CREAT | O_TRUNC, 0700);
    assert_int_equal(write(fd, image.bytes, image.size), image.size);
    close(fd);
}

static struct step_result step(uint64_t limit) {
    need_kernel("ptrace");
    static struct settings settings;
    struct step_result result;
    int error = stepper_run(&command, &(struct step_options){limit, &files, .settings = &settings},
                            &result);
    assert_int_equal(error, 0);
    place_counts_free(&result.executions);
    return result;
}

static void stepping_counts_the_loop_kernel(void **state) {
    (void)state;
    build_kernel(KERNEL_LOOP, 100);
    struct step_result result = step(UINT64_MAX);
    assert_int_equal(result.status, 0);
    assert_int_equal(result.counts.instructions,
                     100 * HOST_LOOP_ROUND.instructions + HOST_LOOP_START_AND_END.instructions);
    assert_int_equal(result.counts.branches, 100 * HOST_LOOP_ROUND.branches);
    assert_int_equal(result.counts.conditional_branches,
                     100 * HOST_LOOP_ROUND.conditional_branches);
    assert_int_equal(result.counts.indirect_branches, 100 * HOST_LOOP_ROUND.indirect_branches);
}

static void stepping_stops_at_the_limit(void **state) {
    (void)state;
    build_kernel(KERNEL_LOOP, UINT64_MAX);
    struct step_result result = step(300);
    assert_true(result.reached_limit);
    assert_int_equal(result.counts.instructions, 301);
    assert_int_equal(wait(NULL), -1); /* nothing is left running */
}

static void more_breakpoints_than_registers_take_several_runs(void **state) {
    (void)state;
    build_kernel(KERNEL_LOOP, 77);
    struct measurement measurements[6] = {0};
    for (size_t i = 0; i < 6; i++) /* the odd ones are inside an instruction */
        measurements[i].event =
            (struct counter_event){PERF_TYPE_BREAKPOINT, image.function_address + i % 2};
    need_kernel("breakpoints");
    struct observations seen = {.files = &files};
    assert_int_equal(measure_events(&command, measurements, 6, 2, &seen), 0);
    for (size_t i = 0; i < 6; i++) {
        assert_int_equal(measurements[i].counts.count, 2);
        assert_int_equal(measurements[i].counts.values[1], i % 2 ? 0 : 77);
    }
    struct place place;
    assert_true(code_mappings_find(&seen.mappings, image.function_address, &place));
    assert_int_equal(place.offset, image.function_offset);
    assert_non_null(strstr(string_pool_text(&files, place.file), "/program"));
    observations_free(&seen);
}

static void one_missing_event_does_not_spoil_its_group(void **state) {
    (void)state;
    const struct counter_event faults = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS};
    need_kernel("page-faults");
    build_kernel(KERNEL_PAGES, 1000);
    struct measurement measurements[] = {{.event = {PERF_TYPE_SOFTWARE, 9999}},
                                         {.event = faults},
                                         {.event = faults, .less_faults = true}};
    assert_int_equal(measure_events(&command, measurements, 3, 1, NULL), 0);
    assert_int_equal(measurements[0].error, -ENOENT);
    assert_int_equal(measurements[0].counts.count, 0);
    assert_in_range(measurements[1].counts.values[0], 1000, 1003);
    assert_int_equal(measurements[2].counts.count, 1);
    assert_int_equal(measurements[2].counts.values[0], 0);
}

static void every_kernel_exits_cleanly(void **state) {
    (void)state;
    for (enum host_kernel kernel = KERNEL_LOOP; kernel <= KERNEL_FLUSH; kernel++) {
        struct native_run run;
        build_kernel(kernel, 1000);
        assert_int_equal(native_run_plainly(&run, &command), 0);
        assert_int_equal(run.status, 0);
    }
}

static void a_failed_exec_is_an_error(void **state) {
    (void)state;
    struct native_run run;
    struct native_command missing = {"./missing", arguments, &streams};
    assert_int_equal(native_run_plainly(&run, &missing), -ENOENT);
}

static int set_up(void **state) {
    (void)state;
    return !mkdtemp(folder) || chdir(folder) || !freopen("/dev/null", "r", stdin) ||
           streams_open(&streams);
}

static int tear_down(void **state) {
    (void)state;
    streams_close(&streams);
    string_pool_free(&files);
    unlink("program");
    return rmdir(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stepping_counts_the_loop_kernel),
        cmocka_unit_test(stepping_stops_at_the_limit),
        cmocka_unit_test(more_breakpoints_than_registers_take_several_runs),
        cmocka_unit_test(one_missing_event_does_not_spoil_its_group),
        cmocka_unit_test(every_kernel_exits_cleanly),
        cmocka_unit_test(a_failed_exec_is_an_error),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
