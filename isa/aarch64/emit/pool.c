/* Hands out the slots of pools; see pool.h. Runs under the vm's lock. */
#include "isa/aarch64/emit/pool.h"

enum { SLOT_SIZE = 8, POOL_SIZE = 1024, FURTHEST_SLOT = 30 << 10 };

_Static_assert(sizeof(struct veneer) == SLOT_SIZE, "a veneer is a slot");

static void start_pool(struct isa_code *code) {
    uintptr_t after_jump = (uintptr_t)code->hot + INSTRUCTION_SIZE;
    code->pool = (uint8_t *)((after_jump + SLOT_SIZE - 1) & -(uintptr_t)SLOT_SIZE);
    code->pool_end = code->pool + POOL_SIZE;
    jump(&code->hot, code->pool_end);
    code->hot = code->pool_end;
}

static uint8_t *take_slot(struct isa_code *code) {
    if (code->pool == code->pool_end || code->hot - code->pool > FURTHEST_SLOT)
        start_pool(code);
    code->pool += SLOT_SIZE;
    return code->pool - SLOT_SIZE;
}

struct veneer *branch_far(struct isa_code *code, uint32_t test, const uint8_t *to) {
    uint8_t *slot = take_slot(code);
    struct veneer *veneer = (struct veneer *)slot;
    *veneer = (struct veneer){jump_word(JUMP, slot, to), (int32_t)(code->hot - slot)};
    branch(&code->hot, test, slot);
    return veneer;
}

void load_constant(struct isa_code *code, unsigned d, uint64_t value) {
    enum { PAGE_SHIFT = 12 }; /* of adrp, whatever the kernel's pages are */
    int64_t pages = (int64_t)(value >> PAGE_SHIFT) - (int64_t)((uintptr_t)code->hot >> PAGE_SHIFT);
    if (constant_length(value) == 1) {
        move_constant(&code->hot, d, value);
    } else if (value % (1 << PAGE_SHIFT) == 0 && fits_signed(pages, 21)) {
        put(&code->hot,
            0x90000000 | low_bits(pages, 2) << 29 | low_bits(pages >> 2, 19) << 5 | encoded(d));
    } else {
        uint8_t *slot = take_slot(code);
        *(uint64_t *)slot = value;
        branch(&code->hot, LOAD_LITERAL | encoded(d), slot);
    }
}
