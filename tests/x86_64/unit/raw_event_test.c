/* The table of raw codes, held against the codes that libpfm gives for the vendors' names. */
#include "isa/host/raw_event.h"
#include "reports/named_event.h"
#include "tests/unit/unit.h"

static const struct cpu_identity HASWELL = {"GenuineIntel", .family = 6, .model = 60},
                                 INTEL = {"GenuineIntel", .family = 6, .model = 106},
                                 AMD = {"AuthenticAMD", .family = 25, .model = 1};

static void every_code_of_amd_names_an_event(void **state) {
    (void)state;
    int known = 0;
    for (uint64_t code = 0; code < 1 << 16; code++) {
        const char *name = raw_event_with_code(&AMD, code);
        assert_true(!name || named_event_find(name));
        known += name != NULL;
    }
    assert_true(known > 15);
}

static void a_code_of_intel_goes_by_the_model(void **state) {
    (void)state;
    assert_string_equal(raw_event_with_code(&HASWELL, 0x01c4), "conditional-branches");
    assert_string_equal(raw_event_with_code(&HASWELL, 0x5301c5), "conditional-branch-misses");
    assert_string_equal(raw_event_with_code(&INTEL, 0x11c4), "conditional-branches");
    assert_null(raw_event_with_code(&INTEL, 0x01c4)); /* only the taken ones */
}

static void codes_mean_what_the_vendors_say(void **state) {
    (void)state;
    static const struct {
        const struct cpu_identity *cpu;
        const char *name, *meaning;
    } CASES[] = {
        {&HASWELL, "br_inst_retired.cond", "conditional-branches"},
        {&HASWELL, "br_misp_retired.indirect", "indirect-branch-misses"},
        {&HASWELL, "icache.misses", "L1-icache-load-misses"},
        {&INTEL, "inst_retired.any", "instructions"},
        {&INTEL, "cpu_clk_unhalted.thread_p", "cycles"},
        {&INTEL, "br_inst_retired.all_branches", "branches"},
        {&INTEL, "br_inst_retired.cond", "conditional-branches"},
        {&INTEL, "br_misp_retired.indirect", "indirect-branch-misses"},
        {&INTEL, "mem_inst_retired.all_stores", "stores"},
        {&INTEL, "mem_load_retired.l3_miss", "LLC-load-misses"},
        {&INTEL, "l1d.replacement", "L1-dcache-replacements"},
        {&INTEL, "l2_rqsts.code_rd_miss", "L2-fetch-misses"},
        {&INTEL, "dtlb_load_misses.walk_completed", "dTLB-load-misses"},
        {&AMD, "cycles_not_in_halt", "cycles"},
        {&AMD, "retired_branch_instructions", "branches"},
        {&AMD, "retired_indirect_branch_instructions_mispredicted", "indirect-branch-misses"},
        {&AMD, "ls_dispatch.ld_dispatch", "loads"},
        {&AMD, "retired_sse_avx_flops.any", "flops"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        bool is_known;
        assert_string_equal(raw_event_with_name(CASES[i].cpu, CASES[i].name, &is_known),
                            CASES[i].meaning);
        assert_non_null(named_event_find(CASES[i].meaning));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_of_amd_names_an_event),
        cmocka_unit_test(a_code_of_intel_goes_by_the_model),
        cmocka_unit_test(codes_mean_what_the_vendors_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
