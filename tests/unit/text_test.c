/* Hostile names stay text in every format, and shortening keeps what matters. */
#include "reports/base/text.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

static void check(char *actual, const char *expected) {
    assert_string_equal(actual, expected);
    free(actual);
}

static char *written(void (*writer)(FILE *, const char *), const char *text) {
    char *result = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&result, &size);
    writer(out, text);
    fclose(out);
    return result;
}

static void terminal_gets_no_control_character(void **state) {
    (void)state;
    const char reversed[] = {'a', '\xe2', '\x80', '\xae', 'b', 0};
    check(text_printable("a\033[2J\n"), "a\\x1b[2J\\x0a");
    check(text_printable("\xc2\x9b \xff \xc0\x80"), "\\u009b \\xff \\xc0\\x80");
    check(text_printable(reversed), "a\\u202eb");
    check(text_printable("größe"), "größe");
}

static void each_format_is_escaped(void **state) {
    (void)state;
    check(written(text_write_json, "\"\\\n</script>\xff"),
          "\"\\\"\\\\\\u000a\\u003c/script>\\\\xff\"");
    check(written(text_write_csv, "f(a, \"b\")"), "\"f(a, \"\"b\"\")\"");
    check(written(text_write_csv, "=1+1"), "'=1+1");
    check(written(text_write_csv, ""), "");
    check(written(text_write_html, "<b a='1'>&"), "&#60;b a=&#39;1&#39;&#62;&#38;");
    check(written(text_write_markdown, "a|`b\\|"), "`a\\|\\x60b\\x5c\\|`");
}

static void names_lose_the_least_useful_part_first(void **state) {
    (void)state;
    const char *name = "std::vector<int, std::allocator<int> >::push_back(int const&)";
    check(text_fit_name(name, 80), name);
    check(text_fit_name(name, 55), "std::vector<int, std::allocator<int> >::push_back(...)");
    check(text_fit_name(name, 40), "std::vector<...>::push_back(...)");
    check(text_fit_name(name, 27), "std::vector<...>::push_back");
    check(text_fit_name(name, 14), "...::push_back");
    check(text_fit_name("a_very_long_name_in_c", 13), "a_very...in_c");
    check(text_fit_name("box<long long>::operator<<(box<long long>)", 30),
          "box<...>::operator<<(...)");
    check(text_fit_name("std::operator>><char, traits<char> >(stream<char>&, char*)", 30),
          "std::operator>><...>(...)");
    check(text_fit_name("(anonymous namespace)::f(long, long)", 30),
          "(anonymous namespace)::f(...)");
    check(text_fit_path("/usr/lib/libc.so.6", 13), ".../libc.so.6");
    check(text_fit("abcdefghij", 8), "abcde...");
}

static void fitted_text_is_never_too_wide(void **state) {
    (void)state;
    const char *name = "漢字漢字<é\033>::f(漢\xff, e\xcc\x81)";
    assert_int_equal(text_width("漢e\xcc\x81"), 3);
    for (size_t columns = 0; columns < 40; columns++) {
        char *fitted[] = {text_fit_name(name, columns), text_fit_path(name, columns),
                          text_fit(name, columns)};
        for (size_t i = 0; i < 3; i++) {
            assert_true(text_width(fitted[i]) <= columns);
            free(fitted[i]);
        }
    }
}

static void numbers_are_grouped(void **state) {
    (void)state;
    assert_string_equal(text_count(0).text, "0");
    assert_string_equal(text_count(123456).text, "123,456");
    assert_string_equal(text_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(text_rounded(9999).text, "9,999");
    assert_string_equal(text_rounded(12345).text, "12.3k");
    assert_string_equal(text_rounded(999600).text, "1.00M");
    assert_string_equal(text_rounded(UINT64_MAX).text, "18.4E");
    assert_string_equal(text_percent(1, 8).text, "12.50%");
    assert_string_equal(text_percent(0, 0).text, "-");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(terminal_gets_no_control_character),
        cmocka_unit_test(each_format_is_escaped),
        cmocka_unit_test(names_lose_the_least_useful_part_first),
        cmocka_unit_test(fitted_text_is_never_too_wide),
        cmocka_unit_test(numbers_are_grouped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
