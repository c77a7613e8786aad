/* The decisions of `simprof validate`, driven by readings and errors as other hosts give them. */
#include "tests/unit/unit.h"
#include "tools/host/diagnosis.h"
#include "tools/host/real_event.h"

#include <errno.h>
#include <math.h>

static struct readings readings_of(const double *values, size_t count) {
    struct readings readings = {0};
    for (size_t i = 0; i < count; i++)
        readings_add(&readings, values[i]);
    return readings;
}

static void verdicts_weigh_difference_noise_and_bound(void **state) {
    (void)state;
    static const struct {
        double value, noise, bound;
        enum verdict verdict;
    } cases[] = {
        {1000, 0, 0, VERDICT_AGREE},
        {1001, 0, 0, VERDICT_DISAGREE},
        {999, 0, 0, VERDICT_DISAGREE},
        {1000, 1, 0, VERDICT_INCONCLUSIVE},
        {1100, 10, 100, VERDICT_AGREE},
        {1101, 10, 100, VERDICT_INCONCLUSIVE},
        {1131, 10, 100, VERDICT_DISAGREE},
        {869, 10, 100, VERDICT_DISAGREE},
        {1000, 101, 100, VERDICT_INCONCLUSIVE},
        {5000, 500, 100, VERDICT_INCONCLUSIVE},
        {6101, 500, 100, VERDICT_DISAGREE},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(
            verdict_of(cases[i].value, (struct estimate){1000, cases[i].noise}, cases[i].bound),
            cases[i].verdict);
}

static enum verdict verdict_on_shares(double simulated, double real) {
    return verdict_of(simulated, (struct estimate){real, 0.3}, share_bound(simulated, real, 15));
}

static void a_share_several_times_another_does_not_agree(void **state) {
    (void)state;
    assert_int_equal(verdict_on_shares(11.7, 3), VERDICT_DISAGREE);
    assert_int_equal(verdict_on_shares(3, 11.7), VERDICT_DISAGREE);
    assert_int_equal(verdict_on_shares(9, 2), VERDICT_DISAGREE);
    assert_int_equal(verdict_on_shares(11.7, 9), VERDICT_AGREE);
    assert_int_equal(verdict_on_shares(2.5, 0.5), VERDICT_AGREE);
    assert_int_equal(verdict_on_shares(80, 66), VERDICT_AGREE);
    assert_int_equal(verdict_on_shares(80, 60), VERDICT_DISAGREE);
}

static void a_slow_run_moves_counts_but_not_times(void **state) {
    (void)state;
    struct readings readings = readings_of((double[]){102, 300, 100, 104, 101}, 5);
    assert_int_equal(estimate_count(&readings).value, 102);
    assert_int_equal(estimate_count(&readings).noise, 100);
    assert_int_equal(estimate_time(&readings).value, 101);
    assert_int_equal(estimate_time(&readings).noise, 2);
}

static void user_time_is_uncertain_when_the_kernel_takes_most(void **state) {
    (void)state;
    struct timing timing = {readings_of((double[]){0.1, 0.1, 0.1}, 3), .user_seconds = 0.3};
    assert_true(fabs(timing_user_seconds(&timing).value - 0.1) < 1e-9);
    assert_true(timing_user_seconds(&timing).noise < 0.002);
    timing.user_seconds = 0.03;
    timing.kernel_seconds = 0.27;
    assert_true(fabs(timing_user_seconds(&timing).value - 0.01) < 1e-9);
    assert_true(timing_user_seconds(&timing).noise > 0.003);
}

static void scaled_readings_are_marked_and_missed_ones_dropped(void **state) {
    (void)state;
    struct measurement measurement = {.less_faults = true};
    measurement_add(&measurement, counter_combine(&(struct counter_reading){0, 500, 0}, 1), 0);
    assert_int_equal(measurement.counts.count, 0);
    measurement_add(&measurement, counter_combine(&(struct counter_reading){0, 500, 500}, 1), 40);
    assert_false(measurement.is_scaled);
    measurement_add(&measurement, counter_combine(&(struct counter_reading){70, 500, 250}, 1), 40);
    assert_true(measurement.is_scaled);
    assert_int_equal(measurement.counts.values[0], 0);
    assert_int_equal(measurement.counts.values[1], 100);
}

static void each_errno_has_its_cause(void **state) {
    (void)state;
    static const struct {
        struct host_facts facts;
        int error;
        const char *id;
    } cases[] = {
        {{0, -ENOENT, 2, .under_hypervisor = true}, ENOENT, "no-virtual-pmu"},
        {{0, -EOPNOTSUPP, 2, .under_seccomp = true, .under_hypervisor = true},
         EOPNOTSUPP,
         "no-virtual-pmu"},
        {{0, -ENOENT, 2, .under_hypervisor = true, .under_wsl = true}, ENOENT, "wsl2"},
        {{0, -ENODEV, .paranoid = 2}, ENODEV, "no-pmu"},
        {{.paranoid = 2}, EINVAL, "no-such-event"},
        {{-EACCES, -EACCES, .paranoid = 3}, EACCES, "paranoid"},
        {{-EACCES, -EACCES, 4, .under_seccomp = true}, EACCES, "paranoid"},
        {{-EPERM, -EPERM, 4, .under_seccomp = true}, EPERM, "seccomp"},
        {{-ENOSYS, -ENOSYS, 2, .under_seccomp = true}, ENOSYS, "seccomp"},
        {{-ENOSYS, -ENOSYS, .paranoid = PARANOID_UNKNOWN}, ENOSYS, "no-system-call"},
        {{-ENODEV, -ENODEV, PARANOID_UNKNOWN, .under_hypervisor = true}, ENODEV, "no-system-call"},
        {{-EACCES, -EACCES, .paranoid = 2}, EACCES, "denied"},
        {{.paranoid = 2}, EACCES, "denied"},
        {{.paranoid = 2}, EBUSY, "busy"},
        {{.paranoid = 2}, EMFILE, "descriptors"},
        {{.paranoid = 2}, EIO, "other"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_string_equal(diagnose_counter(&cases[i].facts, -cases[i].error).id, cases[i].id);
}

static void facts_are_read_from_proc(void **state) {
    (void)state;
    struct host_facts facts = {0};
    host_facts_read(&facts, SOURCE_DIR "/tests/unit/wsl2_container_proc");
    assert_int_equal(facts.paranoid, 3);
    assert_true(facts.under_seccomp && facts.under_hypervisor && facts.under_wsl);
    host_facts_read(&facts, "/nonexistent");
    assert_int_equal(facts.paranoid, PARANOID_UNKNOWN);
    assert_false(facts.under_seccomp || facts.under_hypervisor || facts.under_wsl);
}

#ifdef __x86_64__
static struct real_event event_on(struct host_cpu_name cpu, const char *name) {
    struct host_pmu pmu = host_pmu_of(cpu);
    return real_event_of(named_event_find(name), &pmu);
}

static void generic_events_follow_the_vendor(void **state) {
    (void)state;
    const struct host_cpu_name skylake = {"GenuineIntel", 6, 0x55, false};
    const struct host_cpu_name sapphire_rapids = {"GenuineIntel", 6, 0x8f, false};
    const struct host_cpu_name alder_lake = {"GenuineIntel", 6, 0x97, true};
    const struct host_cpu_name zen5 = {"AuthenticAMD", 0x1a, 2, false};
    struct quantities totals = {
        {[EVENT_D1MR] = 1000, [EVENT_D1MW] = 200, [EVENT_L2_READ_MISSES] = 30, [EVENT_DLMR] = 4}};
    const struct {
        struct host_cpu_name cpu;
        const char *name;
        uint64_t value;
    } cases[] = {
        {skylake, "cache-references", 30},
        {zen5, "cache-references", 1200},
        {skylake, "cache-misses", 4},
        {zen5, "cache-misses", 30},
        {skylake, "L1-dcache-load-misses", 1200},
        {sapphire_rapids, "L1-dcache-load-misses", 1000},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct real_event real = event_on(cases[i].cpu, cases[i].name);
        assert_int_equal(named_event_value(&real.composed, &totals), cases[i].value);
    }
    assert_int_equal(event_on(skylake, "conditional-branches").code.config, 0x01c4);
    assert_int_equal(event_on(sapphire_rapids, "conditional-branches").code.config, 0x11c4);
    assert_int_equal(event_on(zen5, "conditional-branches").code.config, 0xd1);
    assert_false(event_on(alder_lake, "conditional-branches").has_code);
    assert_true(event_on(zen5, "instructions").less_faults);
    assert_false(event_on(zen5, "conditional-branches").less_faults);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verdicts_weigh_difference_noise_and_bound),
        cmocka_unit_test(a_share_several_times_another_does_not_agree),
        cmocka_unit_test(a_slow_run_moves_counts_but_not_times),
        cmocka_unit_test(user_time_is_uncertain_when_the_kernel_takes_most),
        cmocka_unit_test(scaled_readings_are_marked_and_missed_ones_dropped),
        cmocka_unit_test(each_errno_has_its_cause),
        cmocka_unit_test(facts_are_read_from_proc),
#ifdef __x86_64__
        cmocka_unit_test(generic_events_follow_the_vendor),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
