/* Each kind of branch works at both ends of its reach, as do the veneers that linkers add beyond
   it. So does a loop of more code than a conditional branch can span once it is translated. */
#include "tests/guests/check.h"

enum { REACH = 128 << 20, RET = 0xd65f03c0, RETURN_7 = 0xd28000e0 /* mov x0, 7 */ };

static char *middle;

static void put(char *place, const uint32_t *words, size_t count) {
    size_t page = (size_t)getpagesize();
    char *first = place - (uintptr_t)place % page;
    size_t size = (size_t)(place - first) + 4 * count;
    CHECK(mprotect(first, size, PROT_READ | PROT_WRITE) == 0);
    memcpy(place, words, 4 * count);
    CHECK(mprotect(first, size, PROT_READ | PROT_EXEC) == 0);
    __builtin___clear_cache(place, place + 4 * count);
}

#define PUT(place, ...) \
    put(place, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / 4)

/* The branch is taken if x0 is 0. */
static void check_branch(uint32_t opcode, unsigned first_bit, unsigned bits) {
    const uint32_t compare_x0 = 0xf100001f;
    for (long words = -(1L << (bits - 1)); words < 1L << (bits - 1); words += (1L << bits) - 2) {
        PUT(middle - 4, compare_x0, opcode | (words & ((1L << bits) - 1)) << first_bit, RET);
        PUT(middle + 4 * words, RETURN_7, RET);
        long (*function)(long) = (long (*)(long))(middle - 4);
        for (int i = 0; i < 3000; i++)
            CHECK(function(i % 2) == (i % 2 && first_bit ? 1 : 7));
    }
}

/* Each leaves the address of its target in x16. */
static void check_veneers(void) {
    const uint32_t x0_from_x16 = 0xaa1003e0, br_x16 = 0xd61f0200;
    char *target = middle + (2 << 20) + 8;
    long (*function)(void) = (long (*)(void))middle;
    PUT(target, x0_from_x16, RET);
    for (int kind = 0; kind < 2; kind++) {
        PUT(middle, 0x14000010); /* b . + 64 */
        if (kind)                /* adrp x16, target; add x16, x16, 8 */
            PUT(middle + 64, 0x90001010, 0x91002210, br_x16);
        else /* ldr x16, 1f; adr x17, .; add x16, x16, x17; br x16; 1: */
            PUT(middle + 64, 0x58000090, 0x10000011, 0x8b110210, br_x16, (2 << 20) + 8 - 68, 0);
        for (int i = 0; i < 3000; i++)
            CHECK(function() == (long)target);
    }
}

static void check_long_loop(void) {
    long cell = 0, rounds = 5;
    asm volatile("1: .rept 6000; ldr x16, %0; add x16, x16, 1; tbnz %1, 0, 2f; add x16, x16, 1;"
                 "2: str x16, %0; .endr; subs %1, %1, 1; b.ne 1b"
                 : "+Q"(cell), "+r"(rounds)::"x16", "cc");
    CHECK(cell == 6000L * 7);
}

int main(void) {
    char *area =
        mmap(NULL, 2L * REACH, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(area != MAP_FAILED);
    middle = area + REACH;
    check_branch(0x14000000, 0, 26); /* b */
    check_branch(0x54000000, 5, 19); /* b.eq */
    check_branch(0xb4000000, 5, 19); /* cbz x0 */
    check_branch(0x36000000, 5, 14); /* tbz w0, 0 */
    check_veneers();
    check_long_loop();
    return 0;
}
