/* The table of raw codes, held against the codes that libpfm gives for the vendors' names. */
#include "isa/host/raw_event.h"
#include "reports/named_event.h"
#include "tests/unit/unit.h"

static const char INTEL[] = "GenuineIntel", AMD[] = "AuthenticAMD";

static void every_code_names_an_event(void **state) {
    (void)state;
    int known = 0;
    for (uint64_t code = 0; code < 1 << 17; code++) {
        const char *name = raw_event_name(code >> 16 ? AMD : INTEL, code & 0xffff);
        assert_true(!name || named_event_find(name));
        known += name != NULL;
    }
    assert_true(known > 50);
}

static void codes_mean_what_the_vendors_say(void **state) {
    (void)state;
    static const char *const CASES[][3] = {
        {INTEL, "inst_retired.any", "instructions"},
        {INTEL, "cpu_clk_unhalted.thread_p", "cycles"},
        {INTEL, "br_inst_retired.all_branches", "branches"},
        {INTEL, "br_inst_retired.cond", "conditional-branches"},
        {INTEL, "br_misp_retired.indirect", "indirect-branch-misses"},
        {INTEL, "mem_inst_retired.all_stores", "stores"},
        {INTEL, "mem_load_retired.l3_miss", "LLC-load-misses"},
        {INTEL, "l1d.replacement", "L1-dcache-replacements"},
        {INTEL, "l2_rqsts.code_rd_miss", "L2-fetch-misses"},
        {INTEL, "dtlb_load_misses.walk_completed", "dTLB-load-misses"},
        {AMD, "cycles_not_in_halt", "cycles"},
        {AMD, "retired_branch_instructions", "branches"},
        {AMD, "retired_indirect_branch_instructions_mispredicted", "indirect-branch-misses"},
        {AMD, "ls_dispatch.ld_dispatch", "loads"},
        {AMD, "retired_sse_avx_flops.any", "flops"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        uint64_t code = 0;
        assert_true(raw_event_code(CASES[i][0], CASES[i][1], &code));
        assert_string_equal(raw_event_name(CASES[i][0], code), CASES[i][2]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_code_names_an_event),
        cmocka_unit_test(codes_mean_what_the_vendors_say),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
