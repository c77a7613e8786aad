/* The code between blocks: target checks, predictors, call frames, and the patching of jumps. */
#include "isa/x86_64/emit_meter.h"
#include "isa/x86_64/routines.h"

struct routines routines;
struct emitting emitting;

extern const uint8_t x86_routines_start[], x86_routines_end[], x86_exit[], x86_resume_landing[],
    x86_access[], x86_masked_access[], x86_fetch[], x86_conditional[], x86_indirect[],
    x86_leave_bare[], x86_unmatched[], x86_moved_bare[], x86_leave_count[], x86_leave_full[],
    x86_tail_landing_bare[], x86_tail_landing_count[], x86_tail_landing_full[];

void isa_emit_routines(struct isa_code *code) {
    size_t size = (uintptr_t)x86_routines_end - (uintptr_t)x86_routines_start;
    memcpy(code->hot, x86_routines_start, size);
    uint64_t *increments = (uint64_t *)code->cold;
    for (unsigned i = 0; i < SHARED_INCREMENTS; i++)
        increments[i] = increment_at(i);
    code->cold += SHARED_INCREMENTS * sizeof *increments;
#define COPY_OF(name) (code->hot + ((uintptr_t)x86_##name - (uintptr_t)x86_routines_start))
    routines = (struct routines){
        .exit = COPY_OF(exit),
        .resume_landing = COPY_OF(resume_landing),
        .unmatched = COPY_OF(unmatched),
        .moved_bare = COPY_OF(moved_bare),
        .leave = {COPY_OF(leave_bare), COPY_OF(leave_count), COPY_OF(leave_full)},
        .tail_landing = {COPY_OF(tail_landing_bare), COPY_OF(tail_landing_count),
                         COPY_OF(tail_landing_full)},
        .access = COPY_OF(access),
        .masked_access = COPY_OF(masked_access),
        .fetch = COPY_OF(fetch),
        .conditional = COPY_OF(conditional),
        .indirect = COPY_OF(indirect),
        .increments = increments,
    };
#undef COPY_OF
    code->hot += size;
}

const void *isa_resume_landing(void) {
    return routines.resume_landing;
}

const void *isa_tail_landing(enum isa_frames frames) {
    return routines.tail_landing[frames];
}

struct isa_edge isa_begin_edge(struct isa_code *code, enum isa_flags flags,
                               const struct isa_translation *to) {
    begin_emitting(to->convention);
    return (struct isa_edge){code, flags, to->entry_flags};
}

const uint8_t *isa_emit_exit(struct isa_code *code, uint32_t exit) {
    uint8_t *stub = code->cold;
    code->cold = jump(move_constant(stub, X86_R10, exit), routines.exit);
    return stub;
}

void isa_emit_jump(struct isa_code *code, const uint8_t *to) {
    code->hot = jump(code->hot, to);
}

uint8_t *edge_destroy_flags(struct isa_edge *edge) {
    uint8_t *p = edge->code->hot;
    if (edge->wanted && edge->flags == ISA_FLAGS_REAL)
        p = save_flags(p);
    edge->flags = edge->wanted ? ISA_FLAGS_SAVED : ISA_FLAGS_DEAD;
    return p;
}

void isa_emit_arrival(struct isa_edge *edge) {
    if (edge->wanted & ~edge->flags)
        edge->code->hot = edge->wanted == ISA_FLAGS_REAL ? restore_flags(edge->code->hot)
                                                         : save_flags(edge->code->hot);
}

uint8_t *isa_emit_target_check(struct isa_edge *edge, uint64_t target, const uint8_t *otherwise) {
    uint8_t *p = edge_destroy_flags(edge);
    if (fits_32((int64_t)target))
        p = with_constant(p, QWORD, CMP, X86_R9, (int32_t)target);
    else
        p = register_form(move_constant(p, X86_R10, target), QWORD, 0x3b, X86_R9, X86_R10);
    p = keep_in_line(p, BRANCH_SIZE);
    edge->code->hot = branch(p, IF_NOT_ZERO, otherwise);
    return p;
}

#define TARGET_MULTIPLIER 0x9e3779b1U
enum { TARGET_SHIFT = 10 };

uint32_t isa_target_hash(uint64_t target) {
    return (uint32_t)target * TARGET_MULTIPLIER >> TARGET_SHIFT;
}

void isa_emit_target_search(struct isa_code *code, const struct isa_targets *targets,
                            const uint8_t *otherwise) {
    struct address target = at(X86_R10, offsetof(struct isa_target, target)),
                   destination = at(X86_R10, offsetof(struct isa_target, code));
    uint8_t *p = multiply_32(code->hot, X86_R10, X86_R9, TARGET_MULTIPLIER);
    p = shift_right(p, DWORD, X86_R10, TARGET_SHIFT);
    p = nearby_form(p, DWORD, 0x23, X86_R10, &targets->mask);    /* and */
    p = nearby_form(p, QWORD, 0x03, X86_R10, &targets->entries); /* add */
    uint8_t *again = p;
    p = branch(compare(p, QWORD, target, X86_R9), IF_NOT_ZERO, code->cold);
    code->hot = jump_through(p, destination);

    p = put(memory_form(code->cold, QWORD, 0x83, CMP, target), 0, 1);
    p = branch(p, IF_ZERO, otherwise);
    code->cold = jump(with_constant(p, QWORD, ADD, X86_R10, sizeof(struct isa_target)), again);
}

void isa_emit_poll(struct isa_edge *edge, uint32_t exit) {
    uint8_t *p = edge_destroy_flags(edge);
    edge->code->hot = poll_guard(p, isa_emit_exit(edge->code, exit));
}

void isa_emit_branch(struct isa_edge *edge, enum isa_prediction prediction, uint64_t branch_address,
                     uint64_t target, bool taken, uint32_t site) {
    if (prediction == ISA_PREDICT_NOTHING && !taken)
        return;
    struct isa_code *code = edge->code;
    uint8_t *p = prediction == ISA_PREDICT_NOTHING ? code->hot : edge_destroy_flags(edge);
    if (taken)
        p = load(p, X86_R9, THREAD(filters.history));
    if (prediction != ISA_PREDICT_NOTHING) {
        bool is_target = prediction == ISA_PREDICT_TARGET;
        uint32_t multiplier = filter_multiplier(branch_address);
        p = taken
                ? multiply_32(p, X86_R10, X86_R9, multiplier)
                : put(memory_form(p, DWORD, 0x69, X86_R10, THREAD(filters.history)), multiplier, 4);
        p = shift_right(p, DWORD, X86_R10,
                        32 - (is_target ? TARGET_FILTER_BITS : BRANCH_FILTER_BITS));
        if (is_target) {
            /* A 16-bit immediate would stall Intel's decoders. */
            struct address entry = {X86_R10, X86_R10, 0, false,
                                    offsetof(struct isa_thread, filters.targets)};
            p = put_address(put(p, 0xb70f4765, 4), X86_R10, entry); /* movzx r10d, word gs:[...] */
            p = with_constant(p, DWORD, CMP, X86_R10, target_verdict(target));
        } else {
            p = compare_constant(
                p, 1, in_thread_at(X86_R10, offsetof(struct isa_thread, filters.branches)),
                branch_verdict(branch_address, taken));
        }
        p = branch(p, IF_NOT_ZERO, code->cold);
        uint8_t *cold = move_constant(code->cold, X86_R9,
                                      is_target ? branch_address : branch_key(branch_address));
        cold = is_target
                   ? move_constant(cold, X86_R10, target)
                   : with_constant(cold, DWORD, ADD, X86_R10,
                                   branch_verdict(branch_address, taken) << ISA_VERDICT_SHIFT);
        code->cold =
            call_slow_path(cold, is_target ? routines.indirect : routines.conditional, site, p);
    }
    if (taken) {
        struct address extended = {X86_NO_REGISTER, X86_R9, 2, false,
                                   history_step(branch_address, target)};
        p = store(lea(p, X86_R9, extended), THREAD(filters.history), X86_R9);
    }
    code->hot = p;
}

void isa_emit_fetch(struct isa_edge *edge, uint64_t line, uint32_t site) {
    edge->code->hot = probe_fetch(edge_destroy_flags(edge), edge->code, line, site);
}

/* A real call, on the stack of frames, so that the processor can predict the return. The prologue
 * finds the guest's stack pointer in r10, and pushes the rest of the frame. */
static uint8_t *call_prologue(uint8_t *p, uint32_t arc, const uint8_t *prologue) {
    p = load(move(p, X86_R10, X86_RSP), X86_RSP, in_bank(0));
    uint8_t *pushed = arc == ISA_OWNERS_ARC ? push(p, X86_R9) : push_constant(p, (int32_t)arc);
    return call(pushed, prologue ? prologue : p);
}

void isa_aim_call(uint8_t *aim, const uint8_t *prologue) {
    uint32_t relative = distance(aim, prologue);
    memcpy(aim - sizeof relative, &relative, sizeof relative);
}

struct isa_jump isa_emit_call(struct isa_edge *edge, uint32_t arc, const uint8_t *prologue,
                              uint32_t landing_exit, uint8_t **aim) {
    uint8_t *landing = *aim = call_prologue(edge_destroy_flags(edge), arc, prologue);
    struct isa_jump onward = {keep_in_line(move(landing, X86_RSP, X86_R10), JUMP_SIZE),
                              isa_emit_exit(edge->code, landing_exit)};
    edge->code->hot = jump(onward.at, onward.stub);
    if (!prologue)
        isa_aim_call(landing, edge->code->hot);
    return onward;
}

void isa_emit_tail_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                        uint32_t function, const uint8_t *prologue, const uint8_t *plain) {
    struct isa_code *code = edge->code;
    uint8_t *p = load(edge_destroy_flags(edge), X86_R10, in_bank(0));
    p = compare(p, QWORD, at(X86_R10, offsetof(struct isa_frame, stack_pointer)), X86_RSP);
    p = branch(p, IF_NOT_ZERO, plain);
    p = branch(compare_constant(p, 4, in_bank(function), 0), IF_NOT_ZERO, code->cold);
    struct address count =
        arc == ISA_OWNERS_ARC ? in_thread_at(X86_R9, ISA_BANK_OFFSET) : in_bank(arc);
    code->cold = jump(increment(code->cold, QWORD, count), plain);
    uint8_t *landing = call_prologue(p, arc, prologue);
    code->hot = jump(landing, routines.tail_landing[frames]);
    if (!prologue)
        isa_aim_call(landing, code->hot);
}

void isa_emit_prologue(struct isa_edge *edge, enum isa_frames frames, uint32_t function) {
    uint8_t *p = push(push_from(edge->code->hot, at(X86_R10, 0)), X86_R10);
    if (frames == ISA_FRAMES_BARE) {
        p = lea(p, X86_RSP, at(X86_RSP, -(int32_t)offsetof(struct isa_frame, stack_pointer)));
    } else {
        p = push_constant(p, (int32_t)function);
        if (frames == ISA_FRAMES_FULL)
            p = push_from(push_from(p, THREAD(totals[3])), THREAD(totals[2]));
        else
            p = lea(p, X86_RSP, at(X86_RSP, -16));
        p = push(push_from(p, THREAD(totals[1])), X86_R11);
        p = increment(p, DWORD, in_bank(function));
    }
    edge->code->hot = move(store(p, in_bank(0), X86_RSP), X86_RSP, X86_R10);
}

void isa_emit_depth_check(struct isa_edge *edge, uint32_t floor, uint32_t exit) {
    uint8_t *p = compare(load(edge_destroy_flags(edge), X86_R10, in_bank(0)), QWORD, in_bank(floor),
                         X86_R10);
    edge->code->hot = branch(p, IF_ABOVE, isa_emit_exit(edge->code, exit));
}

/* Replaces bytes that lie within one cache line, by a single store. */
static void replace_code(uint8_t *start, const uint8_t *bytes, unsigned size) {
    unsigned in_line = (uintptr_t)start & 63, skipped = in_line > 56 ? in_line - 56 : 0;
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
    uint8_t bytes[8];
    memcpy(saved, entry, 8);
    put(bytes, 0xe9 | distance(entry + JUMP_SIZE, to) << 8, JUMP_SIZE);
    replace_code(entry, bytes, JUMP_SIZE);
}

void isa_restore_entry(uint8_t *entry, const uint8_t saved[8]) {
    replace_code(entry, saved, JUMP_SIZE);
}
