/* Changes code that has been emitted, and that other threads may be running. Each patch is one
 * store within one cache line, so that they see either the old instruction or the new. Runs under
 * the vm's lock. */
#include "isa/x86_64/emit/assemble.h"

/* Replaces bytes that lie within one cache line, by a single store. */
static void replace_code(uint8_t *start, const uint8_t *bytes, unsigned size) {
    unsigned in_line = (uintptr_t)start & 63, skipped = in_line > 56 ? in_line - 56 : 0;
    RUNTIME_CHECK(in_line + size <= 64);
    uint64_t word, replacement, mask = ((UINT64_C(1) << 8 * size) - 1) << 8 * skipped;
    memcpy(&word, start - skipped, sizeof word);
    memcpy(&replacement, bytes, sizeof replacement);
    word = (word & ~mask) | (replacement << 8 * skipped & mask);
    __asm__ volatile("mov %1, (%0)" : : "r"(start - skipped), "r"(word) : "memory");
}

static bool is_conditional(const uint8_t *site) {
    return site[0] == 0x0f && (site[1] & 0xf0) == 0x80;
}

void isa_patch_jump(uint8_t *site, const uint8_t *to) {
    RUNTIME_CHECK(site && is_nearby(site, to));
    uint8_t bytes[8];
    unsigned size = is_conditional(site) ? BRANCH_SIZE : JUMP_SIZE;
    if (size == BRANCH_SIZE)
        put(bytes, 0x0f | site[1] << 8 | distance(site + size, to) << 16, size);
    else if (to == site + size)
        nop(bytes, size);
    else
        put(bytes, 0xe9 | distance(site + size, to) << 8, size);
    replace_code(site, bytes, size);
}

bool isa_drop_jump(struct isa_code *code, struct isa_jump *jump) {
    if (jump->at + JUMP_SIZE != code->hot)
        return false;
    code->hot = jump->at;
    jump->at = NULL;
    return true;
}

bool isa_fall_through(struct isa_code *code, struct isa_translation *translation, unsigned exit,
                      bool keep_jump) {
    struct isa_jump *wanted = &translation->exits[exit], *other = &translation->exits[!exit];
    /* If the block ends in a conditional branch to the wanted exit and an unlinked jump to the
     * other, invert the condition and swap them, so that the wanted exit comes last. */
    if (other->at && other->at + JUMP_SIZE == code->hot && is_conditional(wanted->at) &&
        other->at[0] == 0xe9 &&
        (uint32_t)distance(code->hot, other->stub) == *(uint32_t *)(other->at + 1)) {
        uint8_t *conditional = wanted->at;
        conditional[1] ^= 1;
        isa_patch_jump(conditional, other->stub);
        wanted->at = other->at;
        other->at = conditional;
    }
    if (!keep_jump)
        return isa_drop_jump(code, wanted);
    if (wanted->at + JUMP_SIZE != code->hot)
        return false;
    isa_patch_jump(wanted->at, code->hot);
    return true;
}

void isa_divert_entry(uint8_t *entry, const uint8_t *to, uint8_t saved[8]) {
    RUNTIME_CHECK(is_nearby(entry, to));
    uint8_t bytes[8];
    memcpy(saved, entry, 8);
    put(bytes, 0xe9 | distance(entry + JUMP_SIZE, to) << 8, JUMP_SIZE);
    replace_code(entry, bytes, JUMP_SIZE);
}

void isa_restore_entry(uint8_t *entry, const uint8_t saved[8]) {
    replace_code(entry, saved, JUMP_SIZE);
}
