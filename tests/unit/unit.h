/* cmocka, with what test_unit.py needs to show each case as a test of its own: a way to list the
 * cases, a way to run one of them, and a reason for every skip. */
#pragma once

#include "tests/programs/host/probe.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define skip_because(format, ...) (print_message("skipped: " format "\n", ##__VA_ARGS__), skip())

static inline void need_kernel(const char *facility) {
    int error = probe_kernel(facility);
    if (error)
        skip_because("the kernel refuses %s: %s", facility, strerror(error));
}

/* Runs the case that $UNIT_CASE names, or all. With $UNIT_LIST set, only prints their names. */
static inline int unit_run(const struct CMUnitTest *cases, size_t count, CMFixtureFunction set_up,
                           CMFixtureFunction tear_down) {
    if (getenv("UNIT_LIST")) {
        for (size_t i = 0; i < count; i++)
            puts(cases[i].name);
        return 0;
    }
    cmocka_set_test_filter(getenv("UNIT_CASE"));
    return _cmocka_run_group_tests("tests", cases, count, set_up, tear_down);
}

#undef cmocka_run_group_tests
#define cmocka_run_group_tests(cases, set_up, tear_down) \
    unit_run(cases, sizeof(cases) / sizeof *(cases), set_up, tear_down)
