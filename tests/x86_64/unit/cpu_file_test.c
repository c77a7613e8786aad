/* CPU files: what they mean, and that writing one loses nothing. */
#include "tests/unit/unit.h"
#include "tools/cpu/cpu_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns what is wrong with the text, or NULL. */
static char *read_text(const char *text, size_t size, struct cpu_description *cpu) {
    int fd = memfd_create("cpu", 0);
    assert_int_equal(write(fd, text, size), size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    char *problem = cpu_file_read(path, cpu);
    close(fd);
    return problem;
}

static char *written(const struct cpu_description *cpu) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    cpu_file_write(out, cpu);
    fclose(out);
    return text;
}

static void keys_override_a_base_whatever_the_line_ends(void **state) {
    (void)state;
    const char text[] = "\xef\xbb\xbf"
                        "base = zen5\r\n\r\n l2=2m\t8 # larger\rfeatures = -pni\n"
                        "divide = 20.5 .25 serial";
    struct cpu_description cpu;
    assert_null(read_text(text, strlen(text), &cpu));
    assert_int_equal(cpu.model.l2.size, 2 << 20);
    assert_int_equal(cpu.model.l2.ways, 8);
    assert_int_equal(cpu.model.issue_width, 8);
    assert_int_equal(cpu.model.classes[TIMING_DIVIDE].latency, CPU_CYCLES(20.5));
    assert_int_equal(cpu.model.classes[TIMING_DIVIDE].interval, CPU_CYCLES(0.25));
    assert_int_equal(cpu.model.classes[TIMING_DIVIDE].unit, UNIT_SERIAL);
    assert_string_equal(identity_feature_name(0), "pni");
    assert_int_equal(cpu.identity.features & 3, 2);
    assert_string_equal(cpu.identity.vendor, "AuthenticAMD");
    assert_string_equal(cpu.measured, "");
}

static void a_class_that_was_split_follows_the_old_key(void **state) {
    (void)state;
    const char text[] = "base = skylake\nfence = 7 7\nmicrocode = 9 9\npause = 11 11";
    struct cpu_description cpu;
    assert_null(read_text(text, strlen(text), &cpu));
    assert_int_equal(cpu.model.classes[TIMING_LOAD_FENCE].latency, CPU_CYCLES(7));
    assert_int_equal(cpu.model.classes[TIMING_PAUSE].latency, CPU_CYCLES(11));
    assert_int_equal(cpu.model.classes[TIMING_VECTOR_LONG_MULTIPLY].latency, CPU_CYCLES(10));
}

static void each_intel_core_is_nearest_to_its_own_file(void **state) {
    (void)state;
    static const char *const names[] = {"skylake", "icelake", "goldencove", "gracemont"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        char text[32];
        struct cpu_description cpu;
        assert_null(
            read_text(text, (size_t)snprintf(text, sizeof text, "base = %s", names[i]), &cpu));
        struct cache_shape caches[CACHE_COUNT] = {[CACHE_L1_DATA] = cpu.model.l1_data};
        assert_string_equal(identity_nearest_core(&cpu.identity, caches), names[i]);
    }
}

static void a_written_file_reads_back_the_same(void **state) {
    (void)state;
    struct cpu_description first, second;
    assert_null(read_text("base = goldencove", 17, &first));
    char *text = written(&first);
    assert_null(read_text(text, strlen(text), &second));
    char *again = written(&second);
    assert_string_equal(text, again);
    assert_memory_equal(&first.identity, &second.identity, sizeof first.identity);
    assert_memory_equal(first.model.latency, second.model.latency, sizeof first.model.latency);
    free(text);
    free(again);
}

/* The list of features may be broken into lines at other places, so each is looked up alone. */
static void assert_has_features(const struct cpu_description *cpu, char *names) {
    for (char *name; (name = strtok_r(names, " \n", &names));) {
        unsigned index = 0;
        while (identity_feature_name(index) && strcmp(identity_feature_name(index), name) != 0)
            index++;
        assert_true(identity_feature_name(index) && cpu->identity.features >> index & 1);
    }
}

static void a_calibration_of_the_first_release_keeps_every_field(void **state) {
    (void)state;
    const char path[] = SOURCE_DIR "/tests/compatibility/calibrated.cpu", features[] = "features =";
    struct cpu_description cpu;
    assert_null(cpu_file_read(path, &cpu));
    char *text = written(&cpu), line[200] = "\n", *setting = line + 1;
    FILE *old = fopen(path, "r");
    unsigned settings = 0;
    while (fgets(setting, sizeof line - 1, old)) {
        if (*setting == '#' || *setting == '\n')
            continue;
        settings++;
        if (!strncmp(setting, features, strlen(features)))
            assert_has_features(&cpu, setting + strlen(features));
        else if (!strstr(text, line) && strncmp(text, setting, strlen(setting)) != 0)
            fail_msg("this is lost: %s", setting);
    }
    assert_int_equal(settings, 102);
    fclose(old);
    free(text);
}

static void a_damaged_file_is_read_or_refused_by_line(void **state) {
    (void)state;
    struct cpu_description cpu;
    assert_null(read_text("base = icelake", 14, &cpu));
    char *text = written(&cpu);
    unsigned refused = 0;
    for (size_t size = strlen(text), at = 0; at < size; at++) {
        char kept = text[at];
        text[at] = "\0=9 -\n#.K"[at % 9];
        char *problem = read_text(text, size, &cpu);
        refused += problem != NULL;
        assert_true(!problem || strtoul(strchr(problem, ':') + 1, NULL, 10) > 0);
        free(problem);
        text[at] = kept;
    }
    assert_true(refused > 500);
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_override_a_base_whatever_the_line_ends),
        cmocka_unit_test(a_class_that_was_split_follows_the_old_key),
        cmocka_unit_test(each_intel_core_is_nearest_to_its_own_file),
        cmocka_unit_test(a_written_file_reads_back_the_same),
        cmocka_unit_test(a_calibration_of_the_first_release_keeps_every_field),
        cmocka_unit_test(a_damaged_file_is_read_or_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
