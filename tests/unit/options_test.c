/* The option reader takes every form that getopt does, and stops at the command. */
#include "tests/unit/unit.h"
#include "tools/base/options.h"

struct parsed {
    int verbosity;
    uint64_t size;
    unsigned colours;
    char **rest;
};

static struct parsed parse(char **argv) {
    static const char *const COLOURS[] = {"red", "green", "blue", NULL};
    struct parsed parsed = {0};
    struct options options = options_start("test", 1, argv);
    while (options_next(&options)) {
        if (option_flag(&options, 'v', "verbose"))
            parsed.verbosity++;
        else if (option_value(&options, 's', "size"))
            parsed.size = option_number(&options, 0, UINT64_MAX);
        else if (option_value(&options, 0, "colours"))
            parsed.colours = option_choices(&options, COLOURS);
        else
            fail();
    }
    parsed.rest = options.rest;
    return parsed;
}

#define PARSE(...) parse((char *[]){"test", __VA_ARGS__, NULL})

static void values_come_in_every_form(void **state) {
    (void)state;
    assert_int_equal(PARSE("-s5").size, 5);
    assert_int_equal(PARSE("-s", "5").size, 5);
    assert_int_equal(PARSE("-vs5").size, 5);
    assert_int_equal(PARSE("--size=2k").size, 2048);
    assert_int_equal(PARSE("--size", "8G").size, UINT64_C(8) << 30);
    assert_int_equal(PARSE("-vvs", "1", "--verbose", "-v").verbosity, 4);
    assert_int_equal(PARSE("--colours=blue,red").colours, 5);
}

static void operands_end_the_options(void **state) {
    (void)state;
    assert_string_equal(PARSE("-v", "ls", "-v").rest[1], "-v");
    assert_string_equal(PARSE("--", "-v").rest[0], "-v");
    assert_string_equal(PARSE("-", "-v").rest[0], "-");
    assert_null(PARSE("-v").rest[0]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_come_in_every_form),
        cmocka_unit_test(operands_end_the_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
