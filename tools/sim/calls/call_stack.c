/* Pushes, pops and charges the frames of the shadow call stack.
 *
 * Only the outermost open call of a function is charged to its arc. That keeps inclusive costs
 * within the total under any kind of recursion, and makes recursive returns cheap.
 *
 * Runs in the dispatcher and on the probe stack. The frames are in the record, where the guest
 * could overwrite them, so nothing is asserted about them. */
#include "tools/sim/calls/call_stack.h"

#include "tools/sim/bursts/bursts.h"
#include "tools/sim/calls/switching.h"
#include "tools/sim/kernel/faults.h"
#include "tools/sim/regions/regions.h"

#define SAME_FIELD(field) \
    _Static_assert(offsetof(struct bank_frame, field) == offsetof(struct isa_frame, field), #field)
SAME_FIELD(totals);
SAME_FIELD(function);
SAME_FIELD(stack_pointer);
SAME_FIELD(return_address);
SAME_FIELD(landing);
SAME_FIELD(arc);
SAME_FIELD(marks);
_Static_assert(sizeof(struct bank_frame) == sizeof(struct isa_frame), "frames");
_Static_assert(offsetof(struct record_bank, guard) == ISA_GUARD_OFFSET, "guard");

/* Where no model runs, generated code saves only the first two words. */
static void complete_totals(const struct sim_thread *self, struct bank_frame *frame) {
    if (sim.frames == ISA_FRAMES_COUNT || is_in_gap(self))
        frame->totals[2] = frame->totals[3] = 0;
}

/* Charges the top frame, whose function has no other open call. May run on the probe stack. */
static void settle(struct isa_thread *cpu, uint64_t first, uint64_t second, uint32_t site) {
    static const uint64_t nothing[PACKED_WORDS];
    struct record_bank *bank = sim_thread(cpu)->bank;
    struct bank_frame *frame = bank->top;
    (void)first, (void)second, (void)site;
    faults_close_if_open(sim_thread(cpu));
    if (frame->marks & FRAME_OUTERMOST) {
        const uint64_t *entry = bank->entry_totals[function_index(frame)];
        uint64_t *costs = bank_wide_costs(bank, arc_index(frame));
        for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
            costs[event] += bank->totals[event] - entry[event];
        add_packed(costs, cpu->totals, bank->epoch_start);
        function_of(bank, frame)->has_entry_totals = false;
        return;
    }
    complete_totals(sim_thread(cpu), frame);
    uint64_t *packed = arc_of(bank, frame)->packed, sum[PACKED_WORDS], guards = 0;
    for (unsigned word = 0; word < PACKED_WORDS; word++)
        sum[word] = packed[word] + cpu->totals[word] - frame->totals[word];
    guards = (sum[0] | (cpu->totals[0] - frame->totals[0])) & ISA_FIELD_GUARDS;
    if (guards) {
        uint64_t *costs = bank_wide_costs(bank, arc_index(frame));
        add_packed(costs, packed, nothing);
        add_packed(costs, cpu->totals, frame->totals);
    }
    for (unsigned word = 0; word < PACKED_WORDS; word++)
        packed[word] = guards ? 0 : sum[word];
}

void call_stack_init(struct sim_thread *self) {
    /* Generated code finds the stack at a fixed distance from the thread. */
    RUNTIME_CHECK(self->bank == bank_of(&self->vm->cpu));
    struct record_bank *bank = self->bank;
    bank->top = bank->base = &bank->frames[LENGTH_OF(bank->frames) - 1];
    *bank->base = (struct bank_frame){.stack_pointer = UINT64_MAX, .marks = FRAME_AGED};
    self->vm->cpu.hooks.settle = settle;
}

const void *call_stack_landing(const struct sim_thread *self, const struct bank_frame *frame) {
    bool is_tail_call =
        frame->stack_pointer == frame[1].stack_pointer &&
        (frame->return_address == frame[1].return_address || frame[1].marks & FRAME_STAND_IN);
    return is_tail_call ? isa_tail_landing(is_in_gap(self) ? frames_in_gap() : sim.frames)
                        : isa_resume_landing();
}

void call_stack_push(struct sim_thread *self, struct arc_offsets call, uint64_t stack_pointer,
                     uint64_t return_address) {
    struct bank_frame *frame = self->bank->top - 1;
    for (unsigned word = 0; word < PACKED_WORDS; word++)
        frame->totals[word] = self->vm->cpu.totals[word];
    frame->function = call.function;
    frame->stack_pointer = stack_pointer;
    frame->return_address = return_address;
    frame->landing = call_stack_landing(self, frame);
    frame->arc = call.arc;
    frame->marks = 0;
    if (tracks_costs())
        function_of(self->bank, frame)->open_calls++;
    __atomic_store_n(&self->bank->top, frame, __ATOMIC_RELEASE);
    if (sim.has_triggers)
        triggers_after_push(self);
}

void call_stack_pop(struct sim_thread *self) {
    struct record_bank *bank = self->bank;
    if (sim.has_triggers)
        triggers_before_pop(self);
    if (tracks_costs()) {
        if (!--function_of(bank, bank->top)->open_calls)
            settle(&self->vm->cpu, 0, 0, 0);
        arc_of(bank, bank->top)->count++;
    }
    bank->top++;
}

void call_stack_close_all(struct sim_thread *self) {
    while (self->bank->top < self->bank->base)
        call_stack_pop(self);
    switching_forget(self);
    self->stacks.has_closed_calls = true;
}

void call_stack_age(struct sim_thread *self) {
    struct record_bank *bank = self->bank;
    if (bank->base - bank->top > RECORD_MAX_FRAMES) {
        tool_notice(
            "calls nested over two million deep were closed early; inclusive costs fall short");
        call_stack_close_all(self);
    }
    if (!tracks_costs())
        return;
    struct bank_frame *frame = bank->top;
    while (!(frame->marks & FRAME_AGED))
        frame++;
    while (frame-- > bank->top) {
        struct bank_function *function = function_of(bank, frame);
        uint32_t marks = FRAME_AGED;
        if (!function->has_entry_totals) {
            uint64_t *entry = bank->entry_totals[function_index(frame)];
            for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event++)
                entry[event] = bank->totals[event];
            complete_totals(self, frame);
            add_packed(entry, frame->totals, bank->epoch_start);
            const uint64_t *costs = bank_wide_costs(bank, arc_index(frame));
            for (unsigned event = 0; event < PROFILE_EVENT_COUNT; event += 8) /* for settle */
                __builtin_prefetch(costs + event, 1);
            function->has_entry_totals = true;
            marks |= FRAME_OUTERMOST;
        }
        publish(&frame->marks, frame->marks | marks);
    }
}

void call_stack_copy(struct record_bank *to, const struct record_bank *from) {
    RUNTIME_CHECK(to != from);
    to->top = from->top;
    to->base = from->base;
    to->epoch_start[0] = from->epoch_start[0];
    for (const struct bank_frame *frame = from->top; frame <= from->base; frame++) {
        to->frames[frame - from->frames] = *frame;
        if (frame == from->base || !tracks_costs())
            continue;
        function_of(to, frame)->open_calls++;
        function_of(to, frame)->has_entry_totals = true;
        arc_of(to, frame)->count--; /* the call is the parent's */
    }
}

void tool_forget_code(struct vm_thread *thread) {
    struct record_bank *bank = sim_thread(thread)->bank;
    if (sim_thread(thread)->regions.variant == VARIANT_OFF)
        isa_forget_landings(&thread->cpu);
    for (struct bank_frame *frame = bank->top; frame < bank->base; frame++)
        frame->landing = call_stack_landing(sim_thread(thread), frame);
}
