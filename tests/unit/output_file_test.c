/* Saving leaves either the old file or the new one, and nothing else, on any file system. */
#include "reports/base/output_file.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static enum file_system { COMPLETE, NO_NAMELESS_FILES, NO_LINKS, FILE_SYSTEM_COUNT } file_system;
static char folder[64];

int __wrap_open(const char *path, int flags, ...) {
    if (file_system != NO_NAMELESS_FILES || (flags & O_TMPFILE) != O_TMPFILE)
        return openat(AT_FDCWD, path, flags, 0666);
    errno = EOPNOTSUPP;
    return -1;
}

int __real_linkat(int from_folder, const char *from, int to_folder, const char *to, int flags);
int __wrap_linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (file_system != NO_LINKS)
        return __real_linkat(from_folder, from, to_folder, to, flags);
    errno = EPERM;
    return -1;
}

static int write_text(void *text, int fd) {
    return output_write(fd, text, strlen(text));
}

static int run_out_of_room(void *text, int fd) {
    write_text(text, fd);
    return -ENOSPC;
}

static void assert_holds(int fd, const char *expected) {
    char text[64] = "";
    assert_true(pread(fd, text, sizeof text - 1, 0) >= 0);
    assert_string_equal(text, expected);
}

static void assert_only_file_holds(const char *expected) {
    glob_t found;
    assert_int_equal(glob("{*,.[!.]*}", GLOB_BRACE, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    globfree(&found);
    int fd = open("out", O_RDONLY);
    assert_holds(fd, expected);
    close(fd);
}

static void failure_leaves_the_earlier_file(void **state) {
    (void)state;
    for (file_system = COMPLETE; file_system < FILE_SYSTEM_COUNT; file_system++) {
        unlink("out");
        assert_int_equal(output_save("out", write_text, "earlier"), 0);
        int stream;
        assert_int_equal(output_check("out", &stream), 0);
        assert_int_equal(stream, -1);
        assert_int_equal(output_save("out", run_out_of_room, "half"), -ENOSPC);
        assert_int_equal(output_save_in_place("out", run_out_of_room, "half"), -ENOSPC);
        assert_only_file_holds("earlier");
        assert_int_equal(output_save("out", write_text, "later"), 0);
        assert_only_file_holds("later");
    }
}

static void in_place_reaches_an_open_file(void **state) {
    (void)state;
    assert_int_equal(output_save("out", write_text, "middle"), 0);
    int held = open("out", O_RDONLY);
    char *texts[] = {"a longer text", "short"};
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(output_save_in_place("out", write_text, texts[i]), 0);
        assert_holds(held, texts[i]);
    }
    close(held);
}

static void patterns_are_expanded_once(void **state) {
    (void)state;
    setenv("OUTPUT_TEST", "%p", 1);
    char *problem = NULL, *path = output_expand("%%p.%p.%q{OUTPUT_TEST}}", 42, &problem);
    assert_string_equal(path, "%p.42.%p}");
    free(path);
    const char *bad[] = {"", "%", "%x", "%q", "%q{", "%q{}", "%q{OUTPUT_TEST", "%}"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        problem = NULL;
        assert_null(output_expand(bad[i], 1, &problem));
        assert_non_null(problem);
        free(problem);
    }
}

static int enter_folder(void **state) {
    (void)state;
    snprintf(folder, sizeof folder, "%s/output-test-XXXXXX", P_tmpdir);
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_folder(void **state) {
    (void)state;
    unlink("out");
    return rmdir(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failure_leaves_the_earlier_file),
        cmocka_unit_test(in_place_reaches_an_open_file),
        cmocka_unit_test(patterns_are_expanded_once),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
