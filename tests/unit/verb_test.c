/* Verbs register themselves before main, and are listed by name. */
#include "tests/unit/unit.h"
#include "tools/base/verb.h"

VERB(zebra, .summary = "last");
VERB(aardvark, .summary = "first");

static void verbs_are_sorted(void **state) {
    (void)state;
    assert_string_equal(verb_list()->name, "aardvark");
    assert_string_equal(verb_list()->next->name, "zebra");
}

static void only_a_whole_name_is_found(void **state) {
    (void)state;
    assert_string_equal(verb_find("zebra")->summary, "last");
    assert_null(verb_find("zeb"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(verbs_are_sorted),
        cmocka_unit_test(only_a_whole_name_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
