/* Emits calls and returns, which keep the shadow call stack or the ring of landings.
 *
 * A guest's call becomes a real bl, whose link is the landing. The prologue puts that away and
 * gives x30 back to the guest. The return is then a real ret, which the host's processor predicts.
 *
 * The emitters run under the vm's lock, and the functions on landings in the dispatcher. */
#include "isa/aarch64/emit/routines.h"

enum { FRAME_SIZE = sizeof(struct isa_frame) };

/* With x17 at a frame: one of its fields, and one of the frame that is pushed after it. */
#define FRAME(field) from(X17, offsetof(struct isa_frame, field))
#define NEXT_FRAME(field) from(X17, (int64_t)offsetof(struct isa_frame, field) - FRAME_SIZE)

#define ADJACENT(first, second)                                                                 \
    _Static_assert(offsetof(struct isa_frame, first) + 8 == offsetof(struct isa_frame, second), \
                   "they are moved as a pair")
ADJACENT(function, stack_pointer);
ADJACENT(stack_pointer, return_address);
ADJACENT(landing, arc);

#define TOP_LANDING THREAD(registers.workspace.top_landing)

void isa_forget_landings(struct isa_thread *thread) {
    uintptr_t end = (uintptr_t)thread->landings.room + 4 * (size_t)ARM_RING_SIZE;
    const void **top = (const void **)(end & -(2 * (uintptr_t)ARM_RING_SIZE));
    thread->registers.workspace.top_landing = top;
    *top = routines.unmatched;
}

void isa_note_call(struct isa_thread *thread) {
    const void ***top = &thread->registers.workspace.top_landing;
    *top = (const void **)((uintptr_t)(*top - 1) | ARM_RING_SIZE);
    **top = routines.unknown_landing;
}

const void *isa_resume_landing(void) {
    return routines.resume_landing;
}

const void *isa_tail_landing(enum isa_frames frames) {
    return routines.tail_landing[frames];
}

/* ---- Calls ---- */

static void load_arc(struct isa_code *code, uint32_t arc) {
    if (arc != ISA_OWNERS_ARC) /* which is there already */
        load_constant(code, X16, arc);
}

/* The prologue finds the top frame in x17 and the arc in x16. */
static void begin_frame(struct isa_code *code, uint32_t arc) {
    load_arc(code, arc);
    load(&code->hot, X17, in_bank(0));
    store(&code->hot, LINK, NEXT_FRAME(return_address));
}

/* Returns the place of the call, which may have to be aimed later. */
static uint8_t *call_prologue(cursor at, const uint8_t *prologue) {
    uint8_t *site = *at;
    call(at, prologue ? prologue : site);
    return site;
}

static void pop_landing(cursor at) {
    add_constant(at, X17, X17, sizeof(void *));
    store(at, X17, TOP_LANDING);
}

struct isa_jump isa_emit_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                              const uint8_t *prologue, uint64_t return_address,
                              uint32_t landing_exit, uint8_t **aim) {
    struct isa_code *code = edge->code;
    cursor at = &code->hot;
    if (frames == ISA_FRAMES_NONE) {
        move(at, X16, LINK);
        *aim = call_prologue(at, prologue);
        load(at, X17, TOP_LANDING);
        pop_landing(at);
        isa_emit_target_check(edge, return_address, routines.unmatched);
    } else {
        begin_frame(code, arc);
        *aim = call_prologue(at, prologue);
    }
    struct isa_jump onward = {*at, isa_emit_exit(code, landing_exit)};
    jump(at, onward.stub);
    if (!prologue)
        call(&(uint8_t *){*aim}, *at);
    return onward;
}

void isa_emit_entry_stack_check(struct isa_edge *edge, const uint8_t *otherwise) {
    cursor at = &edge->code->hot;
    load(at, X17, in_bank(0));
    load(at, X17, FRAME(stack_pointer));
    operate(at, OP_SUB_FROM_SP, X17, SP, X17);
    branch_far(edge->code, if_not_zero(X17), otherwise);
}

void isa_emit_tail_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                        uint32_t function, const uint8_t *prologue, const uint8_t *plain) {
    RUNTIME_CHECK(frames != ISA_FRAMES_NONE);
    struct isa_code *code = edge->code;
    cursor at = &code->hot, cold = &code->cold;
    isa_emit_entry_stack_check(edge, plain);
    load_constant(code, X17, function);
    transfer_indexed(at, LOAD, WORD, X17, BANK, X17, false);
    branch_to_cold(code, if_not_zero(X17));
    if (arc == ISA_OWNERS_ARC)
        operate(cold, OP_ADD, X16, BANK, X16);
    add_to_memory(cold, arc == ISA_OWNERS_ARC ? from(X16, 0) : in_bank(arc), 1);
    jump(cold, plain);

    begin_frame(code, arc);
    uint8_t *site = call_prologue(at, prologue);
    jump(at, routines.tail_landing[frames]);
    if (!prologue)
        call(&site, *at);
}

static void push_landing(cursor at) {
    load(at, X17, TOP_LANDING);
    add_constant(at, X17, X17, -(int64_t)sizeof(void *));
    set_bit(at, X17, X17, __builtin_ctz(ARM_RING_SIZE));
    store(at, X17, TOP_LANDING);
    store(at, LINK, from(X17, 0));
    move(at, LINK, X16);
}

static void open_costs(struct isa_code *code, enum isa_frames frames, uint32_t function) {
    cursor at = &code->hot;
    load_constant(code, LINK, function);
    store_pair(at, LINK, X16, NEXT_FRAME(function));
    transfer_indexed(at, LOAD, WORD, X16, BANK, LINK, false);
    add_constant(at, X16, X16, 1);
    transfer_indexed(at, STORE, WORD, X16, BANK, LINK, false);
    if (frames == ISA_FRAMES_FULL) {
        load(at, X16, THREAD(totals[2]));
        load(at, LINK, THREAD(totals[3]));
        store_pair(at, X16, LINK, NEXT_FRAME(totals[2]));
    }
    load(at, X16, THREAD(totals[1]));
    transfer_pair(at, STORE, MOVES_BEFORE, TOTALS, X16, NEXT_FRAME(totals));
}

void isa_emit_prologue(struct isa_edge *edge, enum isa_frames frames, uint32_t function) {
    cursor at = &edge->code->hot;
    if (frames == ISA_FRAMES_NONE) {
        push_landing(at);
        return;
    }
    store_pair(at, LINK, X16, NEXT_FRAME(landing));
    move(at, X16, SP);
    if (frames == ISA_FRAMES_BARE) {
        store(at, X16, NEXT_FRAME(stack_pointer));
        add_constant(at, X17, X17, -FRAME_SIZE);
    } else {
        open_costs(edge->code, frames, function);
    }
    store_release(at, X17, BANK); /* the collector may be reading the stack */
    load(at, LINK, FRAME(return_address));
}

void isa_emit_depth_check(struct isa_edge *edge, uint32_t floor, uint32_t exit) {
    cursor at = &edge->code->hot;
    load(at, X16, in_bank(floor));
    load(at, X17, in_bank(0));
    operate(at, OP_SUB, X17, X17, X16);
    branch_far(edge->code, if_negative(X17), isa_emit_exit(edge->code, exit));
}

/* ---- Returns ---- */

void emit_return(struct isa_code *code, const struct isa_block_plan *plan) {
    if (plan->frames != ISA_FRAMES_NONE) {
        jump(&code->hot, routines.leave[plan->frames]);
        return;
    }
    load(&code->hot, X17, TOP_LANDING);
    load(&code->hot, X17, from(X17, 0));
    return_to(&code->hot, X17);
}

/* A return borrows the guest's first registers, and keeps them in the room for the next frame. */
static void transfer_borrowed(cursor at, enum direction direction, enum isa_frames frames) {
    transfer_pair(at, direction, IN_PLACE, X0, X1, NEXT_FRAME(totals[0]));
    if (isa_frames_have_costs(frames))
        transfer_pair(at, direction, IN_PLACE, X2, X3, NEXT_FRAME(totals[2]));
}

/* An arc is a count of calls, and then a word of costs for each of the totals. */
static struct address arc_costs(unsigned word) {
    return from(X16, (int64_t)sizeof(uint64_t) * (1 + word));
}

/* Adds the growth of two words of the totals to the arc at x16. For the first two it returns a
 * branch that is taken, with nothing changed, if a field might overflow. */
static uint8_t *charge_words(cursor at, unsigned first) {
    uint8_t *overflows = NULL;
    load_pair(at, X0, X1, from(X17, (int64_t)sizeof(uint64_t) * first));
    load_pair(at, X2, X3, arc_costs(first));
    operate(at, OP_SUB, X2, X2, X0);
    operate(at, OP_SUB, X3, X3, X1);
    if (first) {
        load(at, X0, THREAD(totals[2]));
        operate(at, OP_ADD, X2, X2, X0);
    } else {
        operate(at, OP_ADD, X2, X2, TOTALS);
        and_field_guards(at, X0, X2);
        overflows = branch_ahead(at, if_not_zero(X0));
    }
    load(at, X1, first ? THREAD(totals[3]) : THREAD(totals[1]));
    operate(at, OP_ADD, X3, X3, X1);
    store_pair(at, X2, X3, arc_costs(first));
    return overflows;
}

/* The two branches to the settle hook, and where it comes back to. */
struct settling {
    uint8_t *is_marked, *overflows;
    const uint8_t *back;
};

static struct settling close_costs(cursor at, enum isa_frames frames) {
    struct settling settling;
    load(at, X0, FRAME(function));
    transfer_indexed(at, LOAD, WORD, X1, BANK, X0, false);
    add_constant(at, X1, X1, -1);
    transfer_indexed(at, STORE, WORD, X1, BANK, X0, false);
    load(at, X0, FRAME(arc)); /* and above it, the marks */
    operate(at, OP_ADD_EXTENDED | extended(UXTW, 0), X16, BANK, X0);
    /* An outer call of the function will be charged for this one. */
    uint8_t *is_nested = branch_ahead(at, narrow(if_not_zero(X1)));
    shift_right(at, X0, X0, 32);
    settling.is_marked = branch_ahead(at, if_not_zero(X0));
    settling.overflows = charge_words(at, 0);
    if (frames == ISA_FRAMES_FULL)
        charge_words(at, 2);
    land(at, is_nested);
    settling.back = *at;
    load(at, X0, from(X16, 0));
    add_constant(at, X0, X0, 1);
    store(at, X0, from(X16, 0));
    return settling;
}

static void settle(cursor at, enum isa_frames frames, struct settling settling) {
    land(at, settling.is_marked);
    land(at, settling.overflows);
    transfer_borrowed(at, LOAD, frames);
    call_hook(at, THREAD(hooks.settle), 0);
    load(at, X17, in_bank(0));
    transfer_borrowed(at, STORE, frames);
    transfer(at, LOAD, WORD, X16, FRAME(arc));
    operate(at, OP_ADD, X16, BANK, X16);
    jump(at, settling.back);
}

/* Pops the top frame if the return to x16 matches it, and goes to its landing with x17 at the new
 * top frame. */
static void emit_leave(cursor at, enum isa_frames frames) {
    /* A tail call has returned, and so has the function that made it. */
    routines.tail_landing[frames] = *at;
    load(at, X16, NEXT_FRAME(return_address));

    routines.leave[frames] = *at;
    load(at, X17, in_bank(0));
    transfer_borrowed(at, STORE, frames);
    load_pair(at, X0, X1, FRAME(stack_pointer));
    operate(at, OP_SUB_FROM_SP, X0, SP, X0);
    operate(at, OP_EOR, X1, X1, X16);
    operate(at, OP_ORR, X0, X0, X1);
    load(at, X1, in_bank(ISA_GUARD_OFFSET));
    operate(at, OP_AND, X1, X1, TOTALS);
    operate(at, OP_ORR, X0, X0, X1);
    uint8_t *differs = branch_ahead(at, if_not_zero(X0));
    struct settling settling = {0};
    if (isa_frames_have_costs(frames))
        settling = close_costs(at, frames);
    transfer_borrowed(at, LOAD, frames);
    load(at, X16, FRAME(landing));
    add_constant(at, X17, X17, FRAME_SIZE);
    store(at, X17, in_bank(0));
    return_to(at, X16);

    land(at, differs);
    transfer_borrowed(at, LOAD, frames);
    jump(at, routines.unmatched);
    if (isa_frames_have_costs(frames))
        settle(at, frames, settling);
}

void emit_return_routines(cursor at) {
    /* The landing that the ring holds for a call that the dispatcher made. */
    routines.unknown_landing = *at;
    load(at, X17, TOP_LANDING);
    pop_landing(at);
    routines.unmatched = *at;
    move_constant(at, X17, ISA_EXIT_RETURN);
    jump(at, routines.exit);

    /* The landing of a frame that no generated call made. */
    routines.resume_landing = *at;
    load(at, X16, NEXT_FRAME(return_address));
    move_constant(at, X17, ISA_EXIT_RESUME);
    jump(at, routines.exit);

    for (enum isa_frames frames = ISA_FRAMES_BARE; frames <= ISA_FRAMES_FULL; frames++)
        emit_leave(at, frames);
}
