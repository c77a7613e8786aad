/* Emits the edges of trees; see isa/trees.h. Runs under the vm's lock. */
#include "isa/x86_64/emit/emit_meter.h"
#include "isa/x86_64/emit/emitter.h"

bool isa_can_count_late(const struct isa_block *block, const struct isa_block_plan *plan) {
    for (unsigned i = 0; plan->meter.store_size && i < block->count; i++)
        if (isa_is_watched(&block->instructions[i], &plan->meter))
            return false;
    /* A return that removes arguments would never pass isa_emit_inlined_return. */
    return !plan->meter.stops && (block->ending != ISA_END_RETURN ||
                                  !immediate_of(&block->instructions[block->count - 1]));
}

void isa_emit_release(struct isa_edge *edge, const struct isa_translation *from) {
    edge->code->hot = release_registers(edge->code->hot, from->held);
}

void isa_emit_increments(struct isa_edge *edge, uint64_t first, uint32_t second) {
    RUNTIME_CHECK(fits_8(second));
    uint8_t *p = edge_destroy_flags(edge);
    if (first)
        p = add_first_increment(p, first);
    if (second)
        p = put(memory_form(p, QWORD, 0x83, ADD, THREAD(totals[1])), second, 1);
    edge->code->hot = p;
}

static struct address entry_stack_pointer(const struct isa_inlined_call *inlined) {
    RUNTIME_CHECK(inlined->depth < ISA_MAX_INLINED_DEPTH);
    return in_thread(offsetof(struct isa_thread, inlined_at) + inlined->depth * sizeof(uint64_t));
}

uint8_t *isa_emit_inlined_call(struct isa_edge *edge, const struct isa_inlined_call *inlined,
                               const uint8_t *otherwise) {
    uint8_t *p = edge_destroy_flags(edge), *refusal = NULL;
    if (inlined->function) {
        p = put(memory_form(p, DWORD, 0x83, CMP, in_bank(inlined->function)), 0, 1);
        refusal = keep_in_line(p, BRANCH_SIZE);
        p = branch(refusal, IF_NOT_ZERO, otherwise);
    }
    edge->code->hot = store(p, entry_stack_pointer(inlined), X86_RSP);
    return refusal;
}

void isa_emit_inlined_return(struct isa_edge *edge, const struct isa_inlined_call *inlined,
                             const uint8_t *otherwise) {
    uint8_t *p = compare_target(edge_destroy_flags(edge), inlined->return_address);
    p = lea(branch(p, IF_NOT_ZERO, otherwise), X86_R10, at(X86_RSP, -8));
    p = compare(p, QWORD, entry_stack_pointer(inlined), X86_R10);
    edge->code->hot = branch(p, IF_NOT_ZERO, otherwise);
}

/* The guest's stack pointer waits in r9, since the landing expects the one of the return in r10. */
struct isa_jump isa_emit_late_frame(struct isa_edge *edge, const struct isa_inlined_call *inlined,
                                    uint32_t landing_exit) {
    uint8_t *p = load(move(edge_destroy_flags(edge), X86_R9, X86_RSP), X86_RSP, in_bank(0));
    p = push_constant(p, (int32_t)inlined->arc);
    uint8_t *landing = call(p, p);
    struct isa_jump onward = {keep_in_line(move(landing, X86_RSP, X86_R10), JUMP_SIZE),
                              isa_emit_exit(edge->code, landing_exit)};
    p = jump(onward.at, onward.stub);
    isa_aim_call(landing, p);
    p = push(move_constant(p, X86_R10, inlined->return_address), X86_R10);
    p = complete_frame(push_from(p, entry_stack_pointer(inlined)),
                       inlined->function ? ISA_FRAMES_COUNT : ISA_FRAMES_BARE, inlined->function);
    edge->code->hot = move(p, X86_RSP, X86_R9);
    return onward;
}
