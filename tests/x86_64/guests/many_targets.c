/* One indirect call with thousands of targets, close together, that are then all replaced. */
#include "tests/guests/check.h"

enum { TARGETS = 3000, SPACING = 6 };

static void check_targets(uint8_t *code, int32_t first) {
    CHECK(!mprotect(code, TARGETS * SPACING, PROT_READ | PROT_WRITE));
    for (int32_t i = 0, value = first; i < TARGETS; i++, value++) {
        code[i * SPACING] = 0xb8; /* mov eax, value; ret */
        memcpy(code + i * SPACING + 1, &value, sizeof value);
        code[i * SPACING + 5] = 0xc3;
    }
    CHECK(!mprotect(code, TARGETS * SPACING, PROT_READ | PROT_EXEC));
    for (int round = 0; round < 4; round++)
        for (int i = 0; i < TARGETS; i++)
            CHECK(((int (*)(void))(code + i * SPACING))() == first + i);
}

int main(void) {
    uint8_t *code = mmap(NULL, TARGETS * SPACING, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    check_targets(code, 1);
    check_targets(code, 1000000);
    return 0;
}
