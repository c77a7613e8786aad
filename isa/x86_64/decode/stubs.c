/* Recognises stubs: the few instructions that stand between a branch and its real target.
 *
 * An entry of a PLT jumps through a slot. mold's entries first put their number in r11.
 *
 *     [endbr64]  [mov r11d, 7]  jmp [rip + slot]
 *
 * A thunk keeps the processor from predicting a branch. It calls its own second half, which returns
 * somewhere else. A retpoline stands for an indirect branch, and a return thunk for a return.
 *
 *     call 1f  ...  1: mov [rsp], rax     ret
 *     call 1f  ...  1: lea rsp, [rsp + 8] ret
 *
 * Compilers also put the first half in line, and lld can build a PLT from retpolines.
 *
 * Runs during translation, under the vm's lock. */
#include "isa/x86_64/decode/shape.h"

#include <string.h>

enum step {
    STEP_OTHER,
    STEP_PREPARE, /* these three occur only in a PLT */
    STEP_JUMP,
    STEP_JUMP_THROUGH_SLOT,
    STEP_CALL,
    STEP_REPLACE_ADDRESS,
    STEP_DROP_ADDRESS,
    STEP_RETURN,
};

/* A walk along a stub, which copies each instruction that it passes. */
struct walk {
    const struct isa_stub_source *source;
    uint64_t next;
    struct isa_instruction *instructions;
    uint8_t *bytes;
    unsigned count, size;
};

#define STARTS_WITH(bytes, text) (!memcmp(bytes, text, sizeof(text) - 1))

/* Nearly all targets are no stub, and their first bytes say so without being decoded. */
static enum step step_of(const uint8_t *bytes, bool is_in_plt) {
    enum { CALL = 0xe8, JUMP = 0xe9, RETURN = 0xc3, BND = 0xf2, REX_R = 4, MODRM_REGISTER = 0x38 };
    if (bytes[0] == CALL || bytes[0] == RETURN)
        return bytes[0] == CALL ? STEP_CALL : STEP_RETURN;
    const uint8_t store[] = {bytes[0] & ~REX_R, bytes[1], bytes[2] & ~MODRM_REGISTER, bytes[3]};
    if (STARTS_WITH(store, "\x48\x89\x04\x24")) /* mov [rsp], any register */
        return STEP_REPLACE_ADDRESS;
    if (STARTS_WITH(bytes, "\x48\x8d\x64\x24\x08")) /* lea rsp, [rsp + 8] */
        return STEP_DROP_ADDRESS;
    if (!is_in_plt)
        return STEP_OTHER;
    if (STARTS_WITH(bytes, "\xf3\x0f\x1e\xfa") || /* endbr64 */
        STARTS_WITH(bytes, "\x41\xbb") ||         /* mov r11d, a constant */
        STARTS_WITH(bytes, "\x4c\x8b\x1d"))       /* mov r11, [rip + slot] */
        return STEP_PREPARE;
    if (STARTS_WITH(bytes + (bytes[0] == BND), "\xff\x25"))
        return STEP_JUMP_THROUGH_SLOT;
    return bytes[0] == JUMP ? STEP_JUMP : STEP_OTHER;
}

static enum step take_step(struct walk *walk) {
    if (walk->count == ISA_MAX_STUB)
        return STEP_OTHER;
    uint8_t *bytes = memset(walk->bytes + walk->size, 0, 16);
    size_t available = walk->source->read(walk->source, bytes, walk->next, MAX_INSTRUCTION_LENGTH);
    enum step step = step_of(bytes, walk->source->is_in_plt);
    const struct shape *shape;
    if (step == STEP_OTHER || shape_find(&shape, bytes, available) != ISA_DECODED)
        return STEP_OTHER;
    struct isa_instruction *instruction = &walk->instructions[walk->count++];
    *instruction = (struct isa_instruction){walk->next, bytes, &shape->traits, 0, 0};
    walk->size += shape->traits.length;
    walk->next += shape->traits.length;
    if (step == STEP_CALL || step == STEP_JUMP)
        walk->next += immediate_of(instruction);
    return step;
}

/* Returns what a call or jump to the stub amounts to, or ISA_END_NEXT if there is no stub. A
 * thunk's own return uses up one call. */
static enum isa_ending walk_stub(struct walk *walk, bool is_called) {
    enum step step = take_step(walk);
    while (step == STEP_PREPARE || step == STEP_JUMP)
        step = take_step(walk);
    if (step == STEP_JUMP_THROUGH_SLOT)
        return is_called ? ISA_END_INDIRECT_CALL : ISA_END_INDIRECT_JUMP;
    unsigned calls = is_called + (step == STEP_CALL);
    if (step == STEP_CALL)
        step = take_step(walk);
    if ((step != STEP_REPLACE_ADDRESS && step != STEP_DROP_ADDRESS) || !calls ||
        take_step(walk) != STEP_RETURN)
        return ISA_END_NEXT;
    if (step == STEP_DROP_ADDRESS)
        return calls == 1 ? ISA_END_RETURN : ISA_END_NEXT;
    return calls == 1 ? ISA_END_INDIRECT_JUMP : ISA_END_INDIRECT_CALL;
}

bool isa_is_stub(uint64_t address, const struct isa_stub_source *source) {
    struct isa_instruction instructions[ISA_MAX_STUB];
    uint8_t bytes[sizeof((struct isa_block *)0)->stub_bytes];
    return walk_stub(&(struct walk){source, address, instructions, bytes, 0, 0}, false) !=
           ISA_END_NEXT;
}

void isa_absorb_stub(struct isa_block *block, const struct isa_stub_source *source) {
    RUNTIME_CHECK(block->ending == ISA_END_CALL || block->ending == ISA_END_JUMP);
    RUNTIME_CHECK(block->count <= ISA_MAX_INSTRUCTIONS);
    struct walk walk = {.source = source,
                        .next = block->target,
                        .instructions = block->instructions + block->count,
                        .bytes = block->stub_bytes};
    enum isa_ending ending = walk_stub(&walk, block->ending == ISA_END_CALL);
    if (ending == ISA_END_NEXT)
        return;
    block->ending = ending;
    block->count += walk.count;
    block->stub_count = walk.count;
    block->stub_size = walk.size;
}
