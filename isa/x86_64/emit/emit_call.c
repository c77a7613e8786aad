/* Emits calls and returns, which keep the shadow call stack or the ring of landings.
 *
 * A guest's call becomes a real call, made with rsp pointing at our own stack of frames. Its return
 * is then a real ret, which the host's processor predicts.
 *
 * The emitters run under the vm's lock, and the functions on landings in the dispatcher. */
#include "isa/x86_64/emit/emit_meter.h"
#include "isa/x86_64/emit/routines.h"

void isa_forget_landings(struct isa_thread *thread) {
    uintptr_t end = (uintptr_t)thread->landings.room + 4 * X86_RING_SIZE;
    thread->anchor.top_landing = (const void **)(end & -(uintptr_t)(2 * X86_RING_SIZE));
    *thread->anchor.top_landing = routines.unmatched;
}

void isa_note_call(struct isa_thread *thread) {
    thread->anchor.top_landing =
        (const void **)((uintptr_t)(thread->anchor.top_landing - 1) | X86_RING_SIZE);
    *thread->anchor.top_landing = routines.unknown_landing;
}

const void *isa_resume_landing(void) {
    return routines.resume_landing;
}

const void *isa_tail_landing(enum isa_frames frames) {
    return routines.tail_landing[frames];
}

/* A real call, on the stack of frames, so that the processor can predict the return. The prologue
 * finds the guest's stack pointer in r10, and pushes the rest of the frame. */
static uint8_t *call_prologue(uint8_t *p, uint32_t arc, const uint8_t *prologue) {
    RUNTIME_CHECK(arc == ISA_OWNERS_ARC || arc % sizeof(uint64_t) == 0);
    p = load(move(p, X86_R10, X86_RSP), X86_RSP, in_bank(0));
    uint8_t *pushed = arc == ISA_OWNERS_ARC ? push(p, X86_R9) : push_constant(p, (int32_t)arc);
    return call(pushed, prologue ? prologue : p);
}

void isa_aim_call(uint8_t *aim, const uint8_t *prologue) {
    RUNTIME_CHECK(aim[-JUMP_SIZE] == 0xe8 && fits_32(prologue - aim));
    uint32_t relative = distance(aim, prologue);
    memcpy(aim - sizeof relative, &relative, sizeof relative);
}

struct isa_jump isa_emit_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                              const uint8_t *prologue, uint64_t return_address,
                              uint32_t landing_exit, uint8_t **aim) {
    uint8_t *p = edge_destroy_flags(edge), *landing;
    if (frames == ISA_FRAMES_NONE) {
        p = load(move(p, X86_R10, X86_RSP), X86_RSP, THREAD(anchor.top_landing));
        landing = call(p, prologue ? prologue : p);
        p = move(store(landing, THREAD(anchor.top_landing), X86_RSP), X86_RSP, X86_R10);
        p = branch(compare_target(p, return_address), IF_NOT_ZERO, routines.wrong_landing);
    } else {
        /* The return has to wait for the arc, which a large program has seldom used lately. */
        if (isa_frames_have_costs(frames) && arc != ISA_OWNERS_ARC)
            p = memory_form(p, DWORD, 0x180f, 1, in_bank(arc + sizeof(uint64_t))); /* prefetcht0 */
        landing = call_prologue(p, arc, prologue);
        p = move(landing, X86_RSP, X86_R10);
    }
    struct isa_jump onward = {keep_in_line(p, JUMP_SIZE), isa_emit_exit(edge->code, landing_exit)};
    edge->code->hot = jump(onward.at, onward.stub);
    *aim = landing;
    if (!prologue)
        isa_aim_call(landing, edge->code->hot);
    return onward;
}

void isa_emit_entry_stack_check(struct isa_edge *edge, const uint8_t *otherwise) {
    uint8_t *p = load(edge_destroy_flags(edge), X86_R10, in_bank(0));
    p = compare(p, QWORD, at(X86_R10, offsetof(struct isa_frame, stack_pointer)), X86_RSP);
    edge->code->hot = branch(p, IF_NOT_ZERO, otherwise);
}

void isa_emit_tail_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                        uint32_t function, const uint8_t *prologue, const uint8_t *plain) {
    RUNTIME_CHECK(frames != ISA_FRAMES_NONE);
    struct isa_code *code = edge->code;
    isa_emit_entry_stack_check(edge, plain);
    uint8_t *p =
        branch(compare_constant(code->hot, 4, in_bank(function), 0), IF_NOT_ZERO, code->cold);
    struct address count =
        arc == ISA_OWNERS_ARC ? in_thread_at(X86_R9, ISA_BANK_OFFSET) : in_bank(arc);
    code->cold = jump(increment(code->cold, QWORD, count), plain);
    uint8_t *landing = call_prologue(p, arc, prologue);
    code->hot = jump(landing, routines.tail_landing[frames]);
    if (!prologue)
        isa_aim_call(landing, code->hot);
}

uint8_t *complete_frame(uint8_t *p, enum isa_frames frames, uint32_t function) {
    if (frames == ISA_FRAMES_BARE) {
        p = lea(p, X86_RSP, at(X86_RSP, -(int32_t)offsetof(struct isa_frame, stack_pointer)));
    } else {
        p = push_constant(p, (int32_t)function);
        if (frames == ISA_FRAMES_FULL)
            p = push_from(push_from(p, THREAD(totals[3])), THREAD(totals[2]));
        else
            p = lea(p, X86_RSP, at(X86_RSP, -16));
        p = push(emitting.has_cycles ? push(p, X86_R8) : push_from(p, THREAD(totals[1])), X86_R11);
        p = increment(p, DWORD, in_bank(function));
    }
    return store(p, in_bank(0), X86_RSP);
}

void isa_emit_prologue(struct isa_edge *edge, enum isa_frames frames, uint32_t function) {
    if (frames == ISA_FRAMES_NONE) {
        uint8_t *wrapped = with_constant(edge->code->hot, QWORD, OR, X86_RSP, X86_RING_SIZE);
        edge->code->hot =
            move(store(wrapped, THREAD(anchor.top_landing), X86_RSP), X86_RSP, X86_R10);
        return;
    }
    uint8_t *p = push(push_from(edge->code->hot, at(X86_R10, 0)), X86_R10);
    edge->code->hot = move(complete_frame(p, frames, function), X86_RSP, X86_R10);
}

void isa_emit_depth_check(struct isa_edge *edge, uint32_t floor, uint32_t exit) {
    uint8_t *p = compare(load(edge_destroy_flags(edge), X86_R10, in_bank(0)), QWORD, in_bank(floor),
                         X86_R10);
    edge->code->hot = branch(p, IF_ABOVE, isa_emit_exit(edge->code, exit));
}

/* An inline copy of the usual path through x86_leave_bare, for hot code. */
static uint8_t *leave_bare_frame(uint8_t *p) {
    p = load(move(p, X86_R10, X86_RSP), X86_RSP, in_bank(0));
    p = branch(compare(p, QWORD, at(X86_RSP, FRAME_RETURN_ADDRESS), X86_R9), IF_NOT_ZERO,
               routines.unmatched);
    p = poll_guard(p, routines.unmatched);
    p = compare(lea(p, X86_R9, at(X86_R10, -8)), QWORD, at(X86_RSP, FRAME_STACK_POINTER), X86_R9);
    p = branch(p, IF_NOT_ZERO, routines.moved_bare);
    p = put(memory_form(p, QWORD, 0x83, ADD, in_bank(0)), FRAME_SIZE, 1);
    return ret(with_constant(p, QWORD, ADD, X86_RSP, FRAME_LANDING));
}

uint8_t *emit_return(uint8_t *p, const struct isa_block_plan *plan) {
    if (plan->frames == ISA_FRAMES_NONE)
        return ret(load(move(p, X86_R10, X86_RSP), X86_RSP, THREAD(anchor.top_landing)));
    if (plan->frames == ISA_FRAMES_BARE && plan->is_hot)
        return leave_bare_frame(p);
    return jump(p, routines.leave[plan->frames]);
}
