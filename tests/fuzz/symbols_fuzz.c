/* libFuzzer's entry into the command's readers of symbols, vtables and source lines. */
#include "tests/fuzz/object_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    exercise_symbols(bytes, size);
    return 0;
}
