/* See adoption.h. The thread's state is usually learnt as an argument of the evaluation function.
 * That call is long past, so we search for it where the interpreter keeps pointers to it. The
 * thread may have been stopped at any instruction, so every read is checked. */
#include "tools/sim/python/adoption.h"

#include "isa/native.h"
#include "tools/sim/python/folding.h"
#include "tools/sim/python/guest_frames.h"
#include "tools/sim/python/python.h"

enum { BEGINS_EVALUATION = 1 };
/* libc's control block of a thread is at most this large, and starts at most this far below the
 * thread pointer. */
enum {
    CONTROL_BLOCK_SIZE = 2304,
    CONTROL_BLOCK_DEPTH = ISA_CONTROL_BLOCK_IS_BELOW ? CONTROL_BLOCK_SIZE : 0
};

static bool read_object(uint64_t *words, uint64_t address, size_t size) {
    enum { LOWEST_OBJECT = 1 << 16 };
    return address >= LOWEST_OBJECT && address < ISA_ADDRESS_LIMIT &&
           address % sizeof *words == 0 && isa_copy(words, (void *)address, size) == size;
}

static bool is_readable_frame(uint64_t frame) {
    uint64_t words[16];
    const struct python_offsets *offsets = &interpreter.offsets;
    return read_object(words, frame, greater(offsets->frame_owner, offsets->frame_position) + 1);
}

static uint64_t frame_held_by(uint64_t holder) {
    uint64_t frame = checked_word(holder, interpreter.offsets.current_frame);
    return is_readable_frame(frame) ? frame : 0;
}

static uint64_t checked_running_frame(uint64_t state) {
    const struct python_offsets *offsets = &interpreter.offsets;
    return frame_held_by(offsets->thread_cframe ? checked_word(state, offsets->thread_cframe)
                                                : state);
}

/* Before 3.13, an evaluation publishes its _PyCFrame a few instructions before it stores its frame
 * there. This returns the frame of the evaluation before it, which the next field leads to. */
static uint64_t frame_of_previous_evaluation(uint64_t state) {
    const struct python_offsets *offsets = &interpreter.offsets;
    if (!offsets->thread_cframe)
        return 0;
    uint64_t cframe = checked_word(state, offsets->thread_cframe);
    return frame_held_by(checked_word(cframe, offsets->current_frame + sizeof cframe));
}

/* In every version, a thread's state starts with the two links of a list and a pointer to its
 * interpreter, and soon after has the result of pthread_self, which is the control block. */
static bool is_own_state(uint64_t address, uint64_t thread_pointer) {
    enum { PREVIOUS, NEXT, INTERPRETER, FIRST_ID = 12 };
    uint64_t words[28];
    if (!read_object(words, address, sizeof words) || !words[INTERPRETER])
        return false;
    size_t id = FIRST_ID;
    while (id < LENGTH_OF(words) && thread_pointer - words[id] > CONTROL_BLOCK_DEPTH)
        id++;
    return id < LENGTH_OF(words) &&
           (!words[PREVIOUS] || checked_word(words[PREVIOUS], NEXT * sizeof *words) == address) &&
           (!words[NEXT] || checked_word(words[NEXT], PREVIOUS) == address) &&
           (checked_running_frame(address) || frame_of_previous_evaluation(address));
}

static uint64_t search(uint64_t start, uint64_t size, uint64_t thread_pointer) {
    for (uint64_t at = start, word; at < start + size; at += sizeof word) {
        if (!read_object(&word, at, sizeof word))
            at = page_floor(at) + page_size() - sizeof word;
        else if (is_own_state(word, thread_pointer))
            return word;
    }
    return 0;
}

/* In the tail-call interpreter, an evaluation is a call of a handler and the calls that led there.
 */
static bool ends_evaluation(const struct vm_open_call *calls, size_t index) {
    return folding_at(calls[index].function) == FOLD_EVALUATION &&
           !(interpreter.has_handlers && index &&
             folding_at(calls[index - 1].function) == FOLD_EVALUATION);
}

/* The innermost evaluation has it in a register or on the stack. glibc also keeps it in the
 * thread's control block, as the value of a pthread key. */
static uint64_t find_state(const struct isa_thread *cpu, const struct vm_open_call *evaluation) {
    enum { LONGEST_SEARCH = 1 << 16 };
    struct native_frame registers = isa_native_frame(cpu, 0);
    uint64_t self = isa_thread_pointer(&cpu->registers), state = 0;
    if (evaluation) {
        uint64_t size = lesser(evaluation->stack_pointer - registers.stack_pointer, LONGEST_SEARCH);
        state = search((uintptr_t)&registers, sizeof registers, self);
        state =
            state ? state : search((evaluation->stack_pointer - size) & -sizeof size, size, self);
    }
    return state ? state : search(self - CONTROL_BLOCK_DEPTH, CONTROL_BLOCK_SIZE, self);
}

/* Since 3.15 a last shim lies below that of the outermost evaluation, and belongs to none. */
static bool is_base_frame(uint64_t frame, uint64_t above) {
    return is_shim(frame) && !guest_word(frame, interpreter.offsets.frame_back) &&
           (!above || is_shim(above));
}

/* Lists the frames of at most so many evaluations, and returns their number. */
static size_t list_frames(struct python_adoption *adoption, uint64_t frame, size_t most) {
    size_t evaluations = 0;
    for (uint64_t above = 0; is_readable_frame(frame) && !is_base_frame(frame, above) &&
                             adoption->count < LENGTH_OF(adoption->frames) && evaluations < most;
         above = frame, frame = guest_word(frame, interpreter.offsets.frame_back)) {
        adoption->frames[adoption->count++] = frame | (is_outermost(frame) ? BEGINS_EVALUATION : 0);
        evaluations += is_outermost(frame);
    }
    while (adoption->count && !(adoption->frames[adoption->count - 1] & BEGINS_EVALUATION))
        adoption->count--;
    return evaluations;
}

static bool is_full(const struct python_adoption *adoption) {
    return adoption->count > LENGTH_OF(adoption->frames) / 2;
}

void python_adoption_begin(struct sim_thread *self, struct python_adoption *adoption,
                           const struct vm_open_call *calls, size_t count) {
    const struct vm_open_call *innermost = NULL;
    size_t evaluations = 0;
    for (size_t i = count; i-- > 0;) {
        innermost = ends_evaluation(calls, i) ? &calls[i] : innermost;
        evaluations += innermost == &calls[i];
    }
    uint64_t state = find_state(&self->vm->cpu, innermost);
    python_start_again(self);
    self->python.thread_state = self->python.entering_state = state;
    uint64_t running = state ? checked_running_frame(state) : 0;
    size_t listed = list_frames(adoption, running, evaluations);
    /* If frames are lacking, either the innermost evaluation has yet to link its own, or the list
     * is full. */
    uint64_t previous = state ? frame_of_previous_evaluation(state) : 0;
    if (previous && listed + 1 < evaluations && !is_full(adoption)) {
        adoption->count = 0;
        listed = list_frames(adoption, previous, evaluations - 1);
    }
    adoption->surplus = is_full(adoption) ? evaluations - listed : 0;
}

struct vm_place python_adoption_site(struct sim_thread *self, const struct vm_open_call *call) {
    python_find_owner(self);
    return python_call_site(self, call->site, call->function);
}

void python_adoption_after_call(struct sim_thread *self, struct python_adoption *adoption,
                                const struct vm_open_call *calls, size_t index) {
    if (!ends_evaluation(calls, index) || !adoption->count)
        return;
    if (adoption->surplus) {
        adoption->surplus--;
        return;
    }
    do
        python_push_open_frame(self,
                               adoption->frames[--adoption->count] & ~(uint64_t)BEGINS_EVALUATION);
    while (adoption->count && !(adoption->frames[adoption->count - 1] & BEGINS_EVALUATION));
}
