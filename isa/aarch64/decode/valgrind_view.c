/* The AArch64 instructions that Valgrind splits or carries out in a loop.
 *
 * Runs in the runtime, during translation. */
#include "isa/valgrind_view.h"

#include "isa/aarch64/decode/form.h"

/* Valgrind transfers one register at a time, except in an exclusive or atomic pair. */
static unsigned part_count(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    enum family family = form_at(shape->form)->family;
    if (family == FAMILY_STRUCTURES || family == FAMILY_LANES)
        return structure_register_count(word_of(instruction));
    return family == FAMILY_PAIR ? 2 : shape->kind == KIND_ZERO_BLOCK ? 4 : 1;
}

struct valgrind_view isa_valgrind_view(const struct isa_instruction *instruction) {
    struct valgrind_view view = {0};
    if (!instruction->traits->access_count)
        return view;
    struct isa_access access = instruction->traits->accesses[0];
    uint8_t count = (uint8_t)part_count(instruction), size = access.size / count;
    if (shape_of(instruction->traits)->kind == KIND_ATOMIC) { /* load, compare and swap, retry */
        view.accesses[view.access_count++] = (struct valgrind_access){VALGRIND_READ, size, 0, 1, 0};
        view.branches = true;
    }
    enum valgrind_kind written = access.reads ? VALGRIND_MODIFY : VALGRIND_WRITE;
    view.accesses[view.access_count++] = (struct valgrind_access){
        access.writes ? written : VALGRIND_READ, size, 0, count, count > 1 ? size : 0};
    return view;
}

/* No instruction repeats, and Valgrind carries none out on the stack, so these have no work. */

struct valgrind_loop isa_valgrind_loop(const struct isa_thread *thread,
                                       const struct isa_traits *instruction) {
    (void)thread, (void)instruction;
    return (struct valgrind_loop){0};
}

// NOLINTNEXTLINE(readability-non-const-parameter): the contract's signature
bool isa_add_stack_steps(const struct isa_block *block, unsigned first, int32_t *offset) {
    (void)block, (void)first, (void)offset;
    return false;
}
