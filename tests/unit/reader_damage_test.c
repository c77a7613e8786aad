/* Replays the fuzzers' seeds and findings, whole and with seeded damage, under the sanitizers. */
#include "tests/fuzz/elf_files.h"
#include "tests/fuzz/object_names.h"
#include "tests/fuzz/readers.h"
#include "tests/unit/unit.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_SEED = 1 << 14, DAMAGES = 300 };

typedef bool exercise(const uint8_t *bytes, size_t size);

static void damage(exercise *run, const uint8_t *original, size_t size, size_t verdicts[2]) {
    static const char likely[] = "0199 \n+-*(=:\xff";
    uint8_t bytes[LARGEST_SEED];
    unsigned seed = (unsigned)size;
    for (int round = 0; round < DAMAGES; round++) {
        memcpy(bytes, original, size);
        for (int changes = 1 + rand_r(&seed) % 3; changes; changes--)
            bytes[(size_t)rand_r(&seed) % size] = likely[(size_t)rand_r(&seed) % sizeof likely];
        verdicts[run(bytes, round % 8 ? size : (size_t)rand_r(&seed) % size)]++;
    }
}

static void replay(exercise *run, const char *pattern) {
    glob_t seeds;
    size_t verdicts[2] = {0};
    assert_int_equal(glob(pattern, 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        uint8_t bytes[LARGEST_SEED];
        FILE *file = fopen(seeds.gl_pathv[i], "rb");
        size_t size = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        bool accepted = run(bytes, size);
        if (!strstr(seeds.gl_pathv[i], "/found-")) {
            assert_true(accepted);
            damage(run, bytes, size, verdicts);
        }
    }
    globfree(&seeds);
    assert_true(verdicts[false] > 0 && verdicts[true] > 0);
}

static void damaged_callgrind_files_are_refused_or_reported_soundly(void **state) {
    (void)state;
    replay(exercise_callgrind, SOURCE_DIR "/tests/fuzz/seeds/callgrind/*");
}

static void damaged_recordings_are_refused_or_reported_soundly(void **state) {
    (void)state;
    replay(exercise_perf_data, SOURCE_DIR "/tests/fuzz/seeds/perf_data/*");
}

static void damaged_programs_are_refused_or_loaded_soundly(void **state) {
    (void)state;
    replay(exercise_elf_view, SOURCE_DIR "/tests/fuzz/seeds/elf_view/*");
    replay(exercise_loader, SOURCE_DIR "/tests/fuzz/seeds/loader/*");
}

static void damaged_objects_lose_only_names(void **state) {
    (void)state;
    replay(exercise_symbols, SOURCE_DIR "/tests/fuzz/seeds/symbols/*");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_callgrind_files_are_refused_or_reported_soundly),
        cmocka_unit_test(damaged_recordings_are_refused_or_reported_soundly),
        cmocka_unit_test(damaged_programs_are_refused_or_loaded_soundly),
        cmocka_unit_test(damaged_objects_lose_only_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
