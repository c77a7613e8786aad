/* Emits the code between blocks: target checks, predictors, polls and fetches. Runs under the vm's
 * lock. */
#include "isa/hash.h"
#include "isa/x86_64/emit/emit_meter.h"
#include "isa/x86_64/emit/emit_plain_models.h"
#include "isa/x86_64/emit/routines.h"

struct routines routines;
struct emitting emitting;

extern const uint8_t x86_routines_start[], x86_routines_end[], x86_exit[], x86_resume_landing[],
    x86_access[], x86_masked_access[], x86_fetch[], x86_conditional[], x86_indirect[],
    x86_leave_bare[], x86_unmatched[], x86_unknown_landing[], x86_wrong_landing[], x86_moved_bare[],
    x86_leave_count[], x86_leave_gap[], x86_tail_landing_gap[], x86_leave_full[],
    x86_tail_landing_bare[], x86_tail_landing_count[], x86_tail_landing_full[], x86_plain_access[],
    x86_plain_fetch[], x86_plain_taken[], x86_plain_not_taken[], x86_data[];

void isa_emit_routines(struct isa_code *code) {
    size_t size = (uintptr_t)x86_routines_end - (uintptr_t)x86_routines_start;
    RUNTIME_CHECK(size <= ISA_CODE_RESERVE);
    RUNTIME_CHECK((uintptr_t)code->cold % sizeof(uint64_t) == 0 &&
                  is_nearby(code->hot, code->cold));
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
        .unknown_landing = COPY_OF(unknown_landing),
        .wrong_landing = COPY_OF(wrong_landing),
        .leave = {NULL, COPY_OF(leave_bare), COPY_OF(leave_count), COPY_OF(leave_gap),
                  COPY_OF(leave_full)},
        .tail_landing = {NULL, COPY_OF(tail_landing_bare), COPY_OF(tail_landing_count),
                         COPY_OF(tail_landing_gap), COPY_OF(tail_landing_full)},
        .access = COPY_OF(access),
        .masked_access = COPY_OF(masked_access),
        .fetch = COPY_OF(fetch),
        .conditional = COPY_OF(conditional),
        .indirect = COPY_OF(indirect),
        .data = COPY_OF(data),
        .plain_access = COPY_OF(plain_access),
        .plain_fetch = COPY_OF(plain_fetch),
        .plain_taken = COPY_OF(plain_taken),
        .plain_not_taken = COPY_OF(plain_not_taken),
        .increments = increments,
    };
#undef COPY_OF
    code->hot += size;
}

struct isa_edge isa_begin_edge(struct isa_code *code, enum isa_flags flags,
                               const struct isa_translation *to) {
    RUNTIME_CHECK(to->entry_flags != ISA_FLAGS_BOTH);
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
    uint8_t *p = keep_in_line(compare_target(edge_destroy_flags(edge), target), BRANCH_SIZE);
    edge->code->hot = branch(p, IF_NOT_ZERO, otherwise);
    return p;
}

void isa_emit_flags_again(struct isa_edge *edge, const struct isa_translation *from) {
    if (!edge->wanted)
        return;
    memcpy(edge->code->hot, from->exits[0].stub, from->flags_again_size);
    edge->code->hot += from->flags_again_size;
}

enum { TARGET_SHIFT = 10 };

uint32_t isa_target_hash(uint64_t target) {
    return (uint32_t)target * GOLDEN_RATIO_32 >> TARGET_SHIFT;
}

/* Turns the offset in r10 into an entry, and compares its target with r9. */
static uint8_t *compare_entry(uint8_t *p, const struct isa_targets *targets) {
    p = nearby_form(p, DWORD, 0x23, X86_R10, &targets->mask);    /* and */
    p = nearby_form(p, QWORD, 0x03, X86_R10, &targets->entries); /* add */
    return compare(p, QWORD, at(X86_R10, offsetof(struct isa_target, target)), X86_R9);
}

/* When the host mispredicts the jump, it has to wait for this lookup. So the first try indexes the
 * table by the target's own bits, with no hashing. */
void isa_emit_target_search(struct isa_code *code, const struct isa_targets *targets,
                            const uint8_t *otherwise) {
    RUNTIME_CHECK(is_nearby(code->hot, targets) && is_nearby(code->cold, targets));
    struct address target = at(X86_R10, offsetof(struct isa_target, target)),
                   destination = at(X86_R10, offsetof(struct isa_target, code));
    uint8_t *p = compare_entry(move(code->hot, X86_R10, X86_R9), targets);
    uint8_t *found = branch(p, IF_NOT_ZERO, code->cold);
    code->hot = jump_through(found, destination);

    p = multiply_32(code->cold, X86_R10, X86_R9, GOLDEN_RATIO_32);
    uint8_t *again = compare_entry(shift_right(p, DWORD, X86_R10, TARGET_SHIFT), targets);
    p = put(memory_form(branch(again, IF_ZERO, found), QWORD, 0x83, CMP, target), 0, 1);
    p = with_constant(branch(p, IF_ZERO, otherwise), QWORD, ADD, X86_R10,
                      sizeof(struct isa_target));
    code->cold = jump(compare(p, QWORD, target, X86_R9), again);
}

void isa_emit_count(struct isa_edge *edge, uint32_t counter) {
    edge->code->hot = increment(edge_destroy_flags(edge), QWORD, in_bank(counter));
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
    if (prediction >= ISA_PREDICT_PLAIN_DIRECTION) {
        code->hot = prediction == ISA_PREDICT_PLAIN_TARGET
                        ? probe_plain_target(p, code, branch_address, target, site)
                        : probe_plain_direction(p, code, branch_address, taken, site);
        return;
    }
    if (taken)
        p = load(p, X86_R9, THREAD(filters.history));
    if (prediction != ISA_PREDICT_NOTHING) {
        bool is_target = prediction == ISA_PREDICT_TARGET;
        /* x86_conditional reaches the thread through r8. */
        RUNTIME_CHECK(is_target || emitting.has_base);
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

/* call_slow_path ends with a push of the site, the call, a pop of one byte, and a jump. */
enum { AFTER_SLOW_CALL = 1 + JUMP_SIZE };

void isa_mark_branch(uint8_t *end, bool is_marked) {
    uint8_t *site = end - AFTER_SLOW_CALL - JUMP_SIZE - sizeof(uint32_t);
    RUNTIME_CHECK(site[-1] == 0x68 && site[sizeof(uint32_t)] == 0xe8);
    __atomic_store_n(site, (*site & ~ISA_SITE_MARK) | is_marked * ISA_SITE_MARK, __ATOMIC_RELAXED);
}

/* The probe stack starts just below the thread, with the site and then the return address. */
uint8_t *isa_marked_branch(const struct isa_thread *thread) {
    return ((uint8_t *const *)thread)[-2] + AFTER_SLOW_CALL;
}

void isa_emit_fetch(struct isa_edge *edge, uint64_t line, uint32_t site) {
    edge->code->hot = probe_fetch(edge_destroy_flags(edge), edge->code, line, site);
}

void isa_emit_plain_fetch(struct isa_edge *edge, const struct plain_models *shapes,
                          uint64_t address, unsigned size, uint32_t site) {
    edge->code->hot =
        probe_plain_fetch(edge_destroy_flags(edge), edge->code, shapes, address, size, site);
}
