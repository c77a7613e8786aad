/* Loads that are relative to the instruction see the guest's memory as it is now, at the ends of
   their reach too, and fault as they do natively. */
#include "tests/guests/check.h"

enum { REACH = 1 << 20, RET = 0xd65f03c0 };
enum { LDR_W = 0x18, LDR_X = 0x58, LDRSW = 0x98, PRFM = 0xd8, LDR_S = 0x1c, LDR_Q = 0x9c };

static uint32_t *code;
static void *volatile fault_address;

/* Makes a function of a load into this register, and of a second instruction. */
static void *function(uint32_t opcode, unsigned target, int distance, uint32_t second) {
    code[0] = opcode << 24 | (distance / 4 & 0x7ffff) << 5 | target;
    code[1] = second;
    code[2] = RET;
    __builtin___clear_cache((char *)code, (char *)(code + 3));
    return code;
}

static void skip(int number, siginfo_t *info, void *context) {
    (void)number;
    fault_address = info->si_addr;
    CHECK(((ucontext_t *)context)->uc_mcontext.pc == (uint64_t)code);
    ((ucontext_t *)context)->uc_mcontext.pc += 4;
}

static void check_at(int distance) {
    const uint32_t x0_from_x17 = 0xaa1103e0, w0_from_s5 = 0x1e2600a0, x0_from_v5_top = 0x9eae00a0;
    volatile uint64_t *literal = (uint64_t *)((char *)code + distance);
    uint64_t (*load)(void) = function(LDR_X, 17, distance, x0_from_x17);
    for (uint64_t i = 0; i < 3000; i++) {
        literal[0] = i;
        CHECK(load() == i);
    }
    literal[0] = 0x1111111180000002;
    literal[1] = 77;
    function(LDR_W, 17, distance, x0_from_x17);
    CHECK(load() == 0x80000002);
    function(LDRSW, 17, distance, x0_from_x17);
    CHECK(load() == 0xffffffff80000002);
    function(LDR_S, 5, distance, w0_from_s5);
    CHECK(load() == 0x80000002);
    function(LDR_Q, 5, distance, x0_from_v5_top);
    CHECK(load() == 77);
}

int main(void) {
    char *pages = mmap(NULL, 2L * REACH, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    code = (uint32_t *)(pages + REACH);
    check_at(-REACH);
    check_at(REACH - 16);
    check_at(16);

    CHECK(mprotect(pages, REACH, PROT_NONE) == 0);
    on_signal(SIGSEGV, skip, 0);
    ((void (*)(void))function(PRFM, 0, -64, RET))();
    CHECK(!fault_address);
    uint64_t (*load)(uint64_t) = function(LDR_X, 0, -64, RET);
    CHECK(load(42) == 42 && fault_address == (char *)code - 64);
    ((void (*)(void))function(LDR_X, 31, -128, RET))(); /* into the zero register */
    CHECK(fault_address == (char *)code - 128);
    return 0;
}
