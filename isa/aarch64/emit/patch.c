/* Changes code that has been emitted. Runs under the vm's lock.
 *
 * While another thread may be running an instruction, the architecture allows it to be replaced
 * only if the old and the new are both among a few that include b, bl and nop. That thread then
 * sees one or the other. So each block starts with a nop, and a conditional branch is changed only
 * while it is unseen. At other times its veneer is changed instead. */
#include "isa/aarch64/emit/patch.h"

static void replace(uint8_t *site, uint32_t word) {
    __atomic_store_n((uint32_t *)site, word, __ATOMIC_RELAXED);
    isa_publish_code(site, site + INSTRUCTION_SIZE);
}

static bool may_change_while_running(uint32_t word) {
    return word == NOP || (word & 0x7c000000) == JUMP; /* b or bl */
}

static void replace_running(uint8_t *site, uint32_t word) {
    RUNTIME_CHECK(may_change_while_running(word_at(site)) && may_change_while_running(word));
    replace(site, word);
}

void isa_patch_jump(uint8_t *site, const uint8_t *to) {
    RUNTIME_CHECK(site);
    if (veneer_at(site))
        site = (uint8_t *)veneer_at(site);
    replace_running(site, to == site + INSTRUCTION_SIZE ? NOP : jump_word(JUMP, site, to));
}

void isa_bypass_veneer(uint8_t *site) {
    struct veneer *veneer = veneer_at(site);
    if (!veneer)
        return;
    uint8_t *conditional = (uint8_t *)veneer + veneer->branch;
    const uint8_t *to = (uint8_t *)veneer + signed_bits_of(veneer->jump, 0, 26) * INSTRUCTION_SIZE;
    uint32_t test = test_in(word_at(conditional));
    if (test_reaches(test, conditional, to))
        replace(conditional, branch_word(test, conditional, to));
}

void isa_aim_call(uint8_t *aim, const uint8_t *prologue) {
    replace_running(aim, jump_word(CALL, aim, prologue));
}

static bool is_last(const struct isa_code *code, const struct isa_jump *jump) {
    return jump->at && jump->at + INSTRUCTION_SIZE == code->hot;
}

bool isa_drop_jump(struct isa_code *code, struct isa_jump *jump) {
    if (!is_last(code, jump))
        return false;
    code->hot = jump->at;
    jump->at = NULL;
    return true;
}

bool isa_fall_through(struct isa_code *code, struct isa_translation *translation, unsigned exit,
                      bool keep_jump) {
    struct isa_jump *wanted = &translation->exits[exit], *other = &translation->exits[!exit];
    struct veneer *veneer = veneer_at(wanted->at);
    /* If the block ends in a conditional branch to the wanted exit and an unlinked jump to the
     * other, invert the condition and swap them, so that the wanted exit comes last. */
    if (veneer && is_last(code, other) &&
        word_at(other->at) == jump_word(JUMP, other->at, other->stub)) {
        uint8_t *conditional = (uint8_t *)veneer + veneer->branch;
        uint32_t test = opposite(test_in(word_at(conditional)));
        replace(conditional, branch_word(test, conditional, (uint8_t *)veneer));
        wanted->at = other->at;
        other->at = site_of_veneer(veneer);
        isa_patch_jump(other->at, other->stub);
    }
    if (!keep_jump)
        return isa_drop_jump(code, wanted);
    if (!is_last(code, wanted))
        return false;
    isa_patch_jump(wanted->at, code->hot);
    return true;
}

void isa_divert_entry(uint8_t *entry, const uint8_t *to, uint8_t saved[8]) {
    __builtin_memcpy(saved, entry, INSTRUCTION_SIZE);
    isa_patch_jump(entry, to);
}

void isa_restore_entry(uint8_t *entry, const uint8_t saved[8]) {
    replace_running(entry, word_at(saved));
}
