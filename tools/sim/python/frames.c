/* Keeps the call stack in step with the interpreter's frames, and the meter's owner with the line
 * that is running. The hooks run on the probe stack, in the middle of a block.
 *
 * A Python function's frame on our call stack holds the address of the interpreter's frame in place
 * of a return address. Its stack pointer is one below that of the native frame under it, so that no
 * native return matches it.
 *
 * An interpreter's frame is read only while it is known to be running, because it may be freed
 * before we learn that it has ended. */
#include "tools/sim/bursts/bursts.h"
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/python/adoption.h"
#include "tools/sim/python/folding.h"
#include "tools/sim/python/greenlets.h"
#include "tools/sim/python/owner.h"
#include "tools/sim/python/plan.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"

enum { MOST_FRAMES_FOUND = 1024 }; /* at once; Python's own limit is 1000 unless it is raised */

ALWAYS_INLINE struct python_thread *python_of(struct isa_thread *cpu) {
    return &sim_thread(cpu)->python;
}

ALWAYS_INLINE struct activation *activation_of(struct isa_thread *cpu,
                                               const struct bank_frame *frame) {
    return &python_of(cpu)->activations[(uintptr_t)frame / 64 % PYTHON_ACTIVATIONS];
}

/* The meter */

static void switch_meter(struct isa_thread *cpu, bool on) {
    if (cpu->meter.is_running == on)
        return;
    for (unsigned word = 0; word < PACKED_WORDS; word++)
        cpu->meter.amounts[word] += on ? -cpu->totals[word] : cpu->totals[word];
    cpu->meter.is_running = on;
}

static void charge(struct isa_thread *cpu) {
    if (cpu->meter.watch.owner)
        owner_charge(cpu);
}

static void own_from(struct isa_thread *cpu, const struct bank_frame *frame,
                     struct vm_place place) {
    python_of(cpu)->current = NULL;
    cpu->meter.watch = (struct isa_watch){.owner = owner_at(place)};
    cpu->meter.floor = frame;
}

static void own_from_entry(struct isa_thread *cpu, const struct bank_frame *frame) {
    const struct record_function *function = &sim.record->functions[function_index(frame)];
    own_from(cpu, frame, (struct vm_place){function->address, function->module});
}

ALWAYS_INLINE void resume(struct isa_thread *cpu, const struct bank_frame *frame) {
    struct activation *activation = activation_of(cpu, frame);
    if (activation->watch.base != frame->return_address) {
        own_from_entry(cpu, frame);
        return;
    }
    python_of(cpu)->current = activation;
    cpu->meter.watch = activation->watch;
    cpu->meter.floor = frame;
}

/* Works the owner out from the call stack. The meter must be empty. */
static void find_owner(struct isa_thread *cpu) {
    const struct bank_frame *frame = bank_of(cpu)->top;
    for (; frame < bank_of(cpu)->base; frame++) {
        if (is_python(frame)) {
            resume(cpu, frame);
            return;
        }
        if (!sim.record->functions[function_index(frame)].is_folded) {
            /* Native code jumped to a folded function that was already open, which gets no
             * frame. */
            own_from_entry(cpu, frame);
            return;
        }
        const struct record_arc *arc = &sim.record->arcs[arc_index(frame)];
        if (arc->site != PYTHON_SELF) {
            own_from(cpu, frame, (struct vm_place){arc->site, arc->module});
            return;
        }
    }
    own_from(cpu, frame, (struct vm_place){PYTHON_SELF, 0});
}

static void on_below_floor(struct isa_thread *cpu) {
    charge(cpu);
    find_owner(cpu);
}

/* Lines and frames. The meter is empty when these are called. */

/* The compiler gives no line to some instructions, such as the first of an exception's handler.
 * Those stay with the line that the frame ran last, which is `previous` if that is known. */
static __attribute__((noinline)) uint64_t find_run_owner(struct python_code *code,
                                                         struct line_run *run, uint64_t previous) {
    if (!code->lines[run - code->runs] && previous)
        return previous;
    run = code->lines[run - code->runs] ? run : code->runs;
    uint64_t address = python_address(code->function, code->lines[run - code->runs]);
    return run->owner = owner_at((struct vm_place){address, 0});
}

ALWAYS_INLINE void watch_run(struct isa_thread *cpu, struct activation *activation,
                             struct code_spot spot, uint64_t owner) {
    uint32_t low = spot.run->low + spot.displacement, span = spot.run->span;
    cpu->meter.watch.low = activation->watch.low = low;
    cpu->meter.watch.span = activation->watch.span = span;
    cpu->meter.watch.owner = activation->watch.owner = owner;
}

ALWAYS_INLINE void enter_run(struct isa_thread *cpu, struct activation *activation,
                             struct code_spot spot) {
    uint64_t owner = spot.run->owner;
    watch_run(cpu, activation, spot,
              owner ? owner : find_run_owner(activation->code, spot.run, activation->watch.owner));
}

ALWAYS_INLINE void activate(struct isa_thread *cpu, uint64_t guest_frame, struct python_code *code,
                            struct code_spot spot) {
    struct activation *activation = activation_of(cpu, bank_of(cpu)->top);
    if (activation->code != code || activation->watch.base != guest_frame)
        activation->watch.owner = 0;
    activation->code = code;
    cpu->meter.watch.base = activation->watch.base = guest_frame;
    cpu->meter.floor = bank_of(cpu)->top;
    python_of(cpu)->current = activation;
    enter_run(cpu, activation, spot);
}

ALWAYS_INLINE void push(struct isa_thread *cpu, uint64_t guest_frame, struct python_code *code,
                        struct code_spot spot) {
    if (!code->bank_function)
        code->bank_function = arcs_find(owner_place(cpu->meter.watch.owner),
                                        (struct vm_place){python_address(code->function, 0), 0})
                                  .function;
    call_stack_push(
        sim_thread(cpu),
        (struct arc_offsets){owner_arc_to(cpu, code->bank_function), code->bank_function},
        (bank_of(cpu)->top->stack_pointer - 1) | 1, guest_frame);
    activate(cpu, guest_frame, code, spot);
}

static void pop_evaluated_frames(struct isa_thread *cpu) {
    for (bool is_last = false; !is_last && is_python(bank_of(cpu)->top);) {
        is_last = bank_of(cpu)->top->marks & FRAME_FIRST_EVALUATED;
        call_stack_pop(sim_thread(cpu));
    }
}

/* Pops the frames above the guest's, if it is among those of the innermost evaluation. */
static bool unwind_to(struct isa_thread *cpu, uint64_t guest_frame) {
    const struct bank_frame *frame = bank_of(cpu)->top;
    while (is_python(frame) && frame->return_address != guest_frame)
        frame++;
    if (!is_python(frame))
        return false;
    while (bank_of(cpu)->top < frame)
        call_stack_pop(sim_thread(cpu));
    resume(cpu, frame);
    return true;
}

/* Whether the call stack lacks the native call that is evaluating Python, as it does after
 * instrumentation has been switched on. All the interpreter's frames are then pushed together. */
static bool lacks_evaluation(struct isa_thread *cpu) {
    const struct bank_frame *frame = bank_of(cpu)->top;
    while (is_python(frame))
        frame++;
    return frame == bank_of(cpu)->base;
}

/* Handles any change of frame other than a plain call or return. An exception can pop many frames
 * at once, and the caller may be a shim (a frame of the interpreter's own). If no frame is known at
 * all, the calls began unseen, and are not counted. */
static __attribute__((noinline)) void catch_up(struct isa_thread *cpu, uint64_t running,
                                               uint32_t position) {
    const struct python_offsets *offsets = &interpreter.offsets;
    uint64_t missing[MOST_FRAMES_FOUND];
    bool is_first[MOST_FRAMES_FOUND], finds_all = lacks_evaluation(cpu);
    unsigned count = 0;
    bool is_known = false;
    for (uint64_t frame = running; frame && count < LENGTH_OF(missing);
         frame = guest_word(frame, offsets->frame_back)) {
        struct python_code *code = shown_code(frame);
        is_known = code && unwind_to(cpu, frame);
        if (is_known && frame == running)
            activate(cpu, frame, code, code_spot_at(code, frame, position));
        if (is_known)
            break;
        if (code)
            missing[count++] = frame;
        if (count)
            is_first[count - 1] = is_outermost(frame) || (!code && is_first[count - 1]);
        if (is_outermost(frame) && !(finds_all && count))
            break;
    }
    if (count && !is_known) {
        while (is_python(bank_of(cpu)->top))
            call_stack_pop(sim_thread(cpu));
        find_owner(cpu);
    }
    while (count--) {
        uint64_t frame = missing[count];
        struct python_code *code = shown_code(frame);
        push(cpu, frame, code,
             code_spot_at(code, frame,
                          frame == running ? position : guest_int(frame, offsets->frame_position)));
        bank_of(cpu)->arcs[arc_index(bank_of(cpu)->top)].count -= !is_known;
        if (finds_all && is_first[count])
            bank_of(cpu)->top->marks |= FRAME_FIRST_EVALUATED;
    }
}

static __attribute__((noinline)) void on_any_store(struct isa_thread *cpu, uint64_t base,
                                                   uint32_t position, uint64_t first_increment,
                                                   uint64_t second_increment) {
    const struct bank_frame *top = bank_of(cpu)->top;
    bool is_same_frame = base == cpu->meter.watch.base;
    bool is_return = !is_same_frame && is_python(top) && top[1].return_address == base;
    /* The watch also catches stores to other structures that have a field at the same offset. */
    if (!base ||
        (!is_same_frame && !is_return && base != running_frame(python_of(cpu)->thread_state)))
        return;
    /* The block that makes the store belongs to the new bytecode instruction, so its cost is kept
     * from the old owner. */
    cpu->totals[0] -= first_increment;
    cpu->totals[1] -= second_increment;
    owner_charge(cpu);
    if (is_return) {
        call_stack_pop(sim_thread(cpu));
        resume(cpu, top + 1);
    }
    struct python_code *code;
    struct activation *activation = python_of(cpu)->current;
    if (activation && base == cpu->meter.watch.base) {
        if (position - cpu->meter.watch.low >= cpu->meter.watch.span)
            enter_run(cpu, activation, code_spot_at(activation->code, base, position));
    } else if (!is_return && (is_python(top) || !python_of(cpu)->has_greenlets) &&
               guest_word(base, interpreter.offsets.frame_back) == top->return_address &&
               (code = shown_code(base))) {
        push(cpu, base, code, code_spot_at(code, base, position));
    } else {
        if (python_of(cpu)->has_greenlets)
            greenlets_resume(sim_thread(cpu), base);
        catch_up(cpu, base, position);
    }
    cpu->totals[0] += first_increment;
    cpu->totals[1] += second_increment;
}

/* The commonest case by far is a step to a line that has run before, which calls nothing. */
ALWAYS_INLINE void on_store(struct isa_thread *cpu, uint64_t base, uint32_t position,
                            uint64_t first_increment, uint64_t second_increment, unsigned words) {
    struct activation *activation = python_of(cpu)->current;
    if (activation && base == cpu->meter.watch.base) {
        struct code_spot spot = code_spot_at(activation->code, base, position);
        uint64_t owner = spot.run->owner;
        if (owner && owner_try_charge(cpu, words, first_increment, second_increment)) {
            watch_run(cpu, activation, spot, owner);
            return;
        }
    }
    on_any_store(cpu, base, position, first_increment, second_increment);
}

static void on_counted_store(struct isa_thread *cpu, uint64_t base, uint32_t position,
                             uint64_t first_increment, uint64_t second_increment) {
    on_store(cpu, base, position, first_increment, second_increment, 2);
}

static void on_simulated_store(struct isa_thread *cpu, uint64_t base, uint32_t position,
                               uint64_t first_increment, uint64_t second_increment) {
    on_store(cpu, base, position, first_increment, second_increment, PACKED_WORDS);
}

/* Whether another call of the evaluation function is open. If so, a jump to that function gets no
 * frame, so the top frame may be some other function's. */
static bool is_nested_evaluation(struct isa_thread *cpu) {
    uint32_t function = function_index(bank_of(cpu)->top);
    return function >= RECORD_MAX_FUNCTIONS ||
           sim.record->functions[function].address != interpreter.evaluate ||
           bank_of(cpu)->functions[function].open_calls > 1;
}

static void note_thread_state(struct python_thread *python, uint64_t thread_state) {
    python->had_many_states |= python->thread_state && python->thread_state != thread_state;
    python->thread_state = python->entering_state = thread_state;
}

/* The dispatcher may repeat this for one call. */
static void start_evaluation(struct isa_thread *cpu, uint64_t thread_state, uint64_t guest_frame) {
    struct python_thread *python = python_of(cpu);
    const struct bank_frame *top = bank_of(cpu)->top;
    if (is_python(top))
        return;
    bool may_be_nested =
        python->has_started_again && (python->thread_state || python->had_many_states);
    if (thread_state != python->thread_state && (may_be_nested || is_nested_evaluation(cpu)) &&
        python->outer_count < PYTHON_THREAD_STATES)
        python->outer[python->outer_count++] = (struct outer_state){python->thread_state, top};
    bool is_same_interpreter = thread_state == python->thread_state;
    note_thread_state(python, thread_state);
    struct python_code *code = shown_code(guest_frame);
    if (code) {
        charge(cpu);
        /* The function that starts a greenlet is no longer open, so it is not shown as its caller.
         */
        if (is_same_interpreter && greenlets_before_evaluation(sim_thread(cpu), guest_frame))
            own_from(cpu, bank_of(cpu)->top, (struct vm_place){PYTHON_SELF, 0});
        push(cpu, guest_frame, code, (struct code_spot){code->runs, 0});
    }
}

/* Python frames must lie above the native call that ends when they do. In the tail-call interpreter
 * that is the call of the first handler. The dispatcher also comes here for later handlers. */
static void start_handlers(struct isa_thread *cpu) {
    const struct bank_frame *top = bank_of(cpu)->top;
    uint64_t thread_state = python_of(cpu)->entering_state;
    if (is_python(top) || top == bank_of(cpu)->base || !thread_state)
        return;
    const struct record_function *function = &sim.record->functions[function_index(top)];
    if (folding_at((struct vm_place){function->address, function->module}) == FOLD_EVALUATION)
        start_evaluation(cpu, thread_state, running_frame(thread_state));
}

static void on_evaluation_end(struct isa_thread *cpu) {
    struct python_thread *python = python_of(cpu);
    pop_evaluated_frames(cpu);
    while (python->outer_count &&
           python->outer[python->outer_count - 1].frame <= (void *)bank_of(cpu)->top)
        python->thread_state = python->outer[--python->outer_count].thread_state;
    python->entering_state = python->thread_state;
}

static void on_enter(struct isa_thread *cpu, uint64_t first, uint64_t second, uint32_t entry) {
    if (entry == ENTRY_FREE_CODE) {
        code_forget(first);
        return;
    }
    if (entry == ENTRY_UNSEEN_EVALUATION) {
        note_thread_state(python_of(cpu), first);
        return;
    }
    if (!cpu->meter.is_running) {
        switch_meter(cpu, true);
        on_below_floor(cpu);
    }
    if (entry == ENTRY_HANDLER)
        start_handlers(cpu);
    else if (entry == ENTRY_EVALUATION && interpreter.has_handlers)
        python_of(cpu)->entering_state = first;
    else if (entry == ENTRY_EVALUATION)
        start_evaluation(cpu, first, second);
}

void python_thread_init(struct sim_thread *self) {
    self->vm->cpu.meter.hooks = (struct isa_meter_hooks){
        simulates() && !is_in_gap(self) ? on_simulated_store : on_counted_store, on_enter,
        owner_find_arc, on_below_floor, on_evaluation_end};
}

void python_thread_created(struct sim_thread *self) {
    struct python_thread *python = &self->python;
    python->thread_state = python->entering_state = python->outer_count = 0;
    python->has_started_again = python->had_many_states = false;
    python->has_greenlets = python->is_between_greenlets = false;
}

static void forget_owner(struct sim_thread *self) {
    struct isa_thread *cpu = &self->vm->cpu;
    switch_meter(cpu, false);
    python_settle(self);
    cpu->meter.watch = (struct isa_watch){0};
    cpu->meter.floor = self->python.current = NULL;
}

void python_follow_greenlets(struct sim_thread *self) {
    forget_owner(self);
    greenlets_after_stray_return(self);
}

void python_start_again(struct sim_thread *self) {
    struct python_thread *python = &self->python;
    forget_owner(self);
    python->outer_count = 0;
    python->has_started_again = true;
    if (python->had_many_states) /* the last one seen may have ended, and been freed */
        python->thread_state = python->entering_state = 0;
}

void python_find_owner(struct sim_thread *self) {
    find_owner(&self->vm->cpu);
}

void python_push_open_frame(struct sim_thread *self, uint64_t guest_frame) {
    struct isa_thread *cpu = &self->vm->cpu;
    struct python_code *code = shown_code(guest_frame);
    if (!code)
        return;
    find_owner(cpu);
    uint32_t position = guest_int(guest_frame, interpreter.offsets.frame_position);
    push(cpu, guest_frame, code, code_spot_at(code, guest_frame, position));
    arc_of(self->bank, self->bank->top)->count--;
}

/* What the probes do, in C */

void python_enter_block(struct sim_thread *self, const struct vm_block *block) {
    struct isa_thread *cpu = &self->vm->cpu;
    enum entry entry = plan_entry_of(block);
    if (entry)
        on_enter(cpu, isa_argument(&cpu->registers, 0), isa_argument(&cpu->registers, 1), entry);
    if (variant_of(block) == VARIANT_OFF)
        return;
    switch_meter(cpu, sim.record->blocks[block->id].is_folded);
    if (cpu->meter.is_running && (const void *)self->bank->top > cpu->meter.floor)
        on_below_floor(cpu);
}

uint64_t python_replay_store(struct sim_thread *self, uint64_t watched, uint64_t first_increment,
                             uint64_t second_increment) {
    struct isa_thread *cpu = &self->vm->cpu;
    const struct isa_watch *watch = &cpu->meter.watch;
    const uint64_t *noted = &cpu->addresses[__builtin_ctzll(watched) * ISA_MAX_ACCESSES];
    uint64_t base = noted[0] + (noted[1] >> 32) - interpreter.offsets.frame_position;
    if (base != watch->base || (uint32_t)noted[1] - watch->low >= watch->span)
        cpu->meter.hooks.store(cpu, base, (uint32_t)noted[1], first_increment, second_increment);
    return watched & (watched - 1);
}

void python_replay_return(struct sim_thread *self, const struct vm_block *block) {
    if (folding_at((struct vm_place){block->address, block->module}) == FOLD_EVALUATION)
        on_evaluation_end(&self->vm->cpu);
    switch_meter(&self->vm->cpu, false);
}
