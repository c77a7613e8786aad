/* Emits the routines of routines.h at the start of the code cache, and enters generated code.
 *
 * They are emitted, and not written in assembly, so that they take every offset from C. */
#include "isa/aarch64/emit/routines.h"

#include "isa/aarch64/emit/leaving.h"

struct routines routines;

_Static_assert(offsetof(struct isa_thread, filters.history) - ARM_THREAD_BASE < 3 * 4096,
               "x18 must point a little below the fields that are used most");

enum { FIRST_CALLEE_SAVED = 19, CALLEE_SAVED_SIZE = (LINK + 1 - FIRST_CALLEE_SAVED) * 8 };

static void transfer_callee_saved(cursor at, enum direction direction) {
    for (int64_t n = FIRST_CALLEE_SAVED; n < LINK; n += 2)
        transfer_pair(at, direction, IN_PLACE, n, n + 1, from(SP, (n - FIRST_CALLEE_SAVED) * 8));
}

/* Moves the guest's registers that are not stolen, sp aside. It destroys x15. */
static void transfer_guest_registers(cursor at, enum direction direction) {
    _Static_assert(ARM_FIRST_STOLEN % 2 == 0 && (LINK - ARM_LAST_STOLEN) % 2 == 0, "whole pairs");
    add_constant(at, BANK, BASE, THREAD(registers.general).offset);
    for (int64_t n = 0; n < LINK; n = n + 2 == ARM_FIRST_STOLEN ? ARM_LAST_STOLEN + 1 : n + 2)
        transfer_pair(at, direction, IN_PLACE, n, n + 1, from(BANK, n * 8));
}

static void emit_enter(cursor at) {
    routines.enter = (uint32_t(*)(const uint8_t *)) * at;
    add_constant(at, SP, SP, -CALLEE_SAVED_SIZE);
    transfer_callee_saved(at, STORE);
    move(at, X17, X0);
    move(at, X0, SP);
    store(at, X0, THREAD(registers.workspace.runtime_sp));
    load(at, X0, THREAD(registers.flags));
    write_system(at, NZCV, X0);
    load(at, X0, THREAD(registers.thread_pointer));
    write_system(at, TPIDR_EL0, X0);
    load(at, X0, THREAD(registers.general[SP]));
    move(at, SP, X0);
    load(at, TOTALS, THREAD(totals));
    transfer_guest_registers(at, LOAD);
    regain_bank(at);
    put(at, INSTRUCTION_BARRIER); /* another thread may have written the code */
    jump_to_register(at, X17);
}

static void emit_exit(cursor at) {
    routines.exit = *at;
    transfer_guest_registers(at, STORE);
    move(at, X0, SP);
    store(at, X0, THREAD(registers.general[SP]));
    read_system(at, X0, NZCV);
    store(at, X0, THREAD(registers.flags));
    read_system(at, X0, TPIDR_EL0);
    store(at, X0, THREAD(registers.thread_pointer));
    store(at, TOTALS, THREAD(totals));
    /* As a branch does, this replaces a tag in the top byte with copies of the bit below. */
    put(at, 0x93400000 | (ADDRESS_BITS - 1) << 10 | fields(X16, X16, 0));
    store(at, X16, THREAD(target));
    load(at, X0, THREAD(registers.workspace.runtime_sp));
    move(at, SP, X0);
    transfer_callee_saved(at, LOAD);
    add_constant(at, SP, SP, CALLEE_SAVED_SIZE);
    move(at, X0, X17);
    return_to(at, LINK);

    routines.fault = *at;
    move_constant(at, X17, ISA_EXIT_FAULT);
    jump(at, routines.exit);
}

/* A hook's frame on the probe stack has x0 to x13, then the guest's sp and its flags, and then the
 * routine's return address. */
enum { SAVED_SP = ARM_FIRST_STOLEN * 8, SAVED_LINK = SAVED_SP + 16, SAVED_SIZE = SAVED_LINK + 16 };

static void transfer_caller_saved(cursor at, enum direction direction) {
    for (int64_t n = 2; n < ARM_FIRST_STOLEN; n += 2)
        transfer_pair(at, direction, IN_PLACE, n, n + 1, from(SP, n * 8));
}

static void save_for_hook(cursor at) {
    store(at, TOTALS, THREAD(totals));
    move(at, TOTALS, SP);
    add_constant(at, SP, BASE, -ARM_THREAD_BASE);
    transfer_pair(at, STORE, MOVES_BEFORE, X0, X1, from(SP, -SAVED_SIZE));
    transfer_caller_saved(at, STORE);
    read_system(at, BANK, NZCV);
    store_pair(at, TOTALS, BANK, from(SP, SAVED_SP));
}

/* Calls the function in x17 with the thread as its first argument. */
static void call_and_restore(cursor at) {
    store(at, LINK, from(SP, SAVED_LINK));
    add_constant(at, X0, BASE, -ARM_THREAD_BASE);
    call_register(at, X17);
    load(at, LINK, from(SP, SAVED_LINK));
    load_pair(at, X16, X17, from(SP, SAVED_SP));
    load_pair(at, X0, X1, from(SP, 0));
    transfer_caller_saved(at, LOAD);
    write_system(at, NZCV, X17);
    move(at, SP, X16);
    load(at, TOTALS, THREAD(totals));
    regain_bank(at);
}

static const uint8_t *emit_slow_path(cursor at,
                                     void (*function)(struct isa_thread *, uint64_t, uint64_t)) {
    const uint8_t *start = *at;
    save_for_hook(at);
    move(at, X1, X16);
    move(at, X2, X17);
    uint8_t *literal = load_ahead(at, X17);
    call_and_restore(at);
    if (function == slow_conditional)
        load(at, X16, THREAD(filters.history));
    return_to(at, LINK);
    put_literal(at, literal, (uintptr_t)function);
    return start;
}

void isa_emit_routines(struct isa_code *code) {
    cursor at = &code->hot;
    RUNTIME_CHECK(fits_signed(code->cold - code->hot, 27));
    emit_enter(at);
    emit_exit(at);
    routines.save = *at;
    save_for_hook(at);
    regain_bank(at);
    return_to(at, LINK);
    routines.call_and_restore = *at;
    call_and_restore(at);
    return_to(at, LINK);
    emit_return_routines(at);
    routines.access = emit_slow_path(at, slow_access);
    routines.fetch = emit_slow_path(at, slow_fetch);
    routines.conditional = emit_slow_path(at, slow_conditional);
}

uint32_t isa_run(struct isa_thread *thread, const struct isa_translation *translation) {
    (void)thread; /* x18 has it */
    return routines.enter(translation->entry);
}

/* The guest's flags never leave the processor, so every exit finds them there. */
void isa_recover_flags(struct isa_thread *thread, enum isa_flags flags) {
    (void)thread, (void)flags;
}

const uint8_t *arm_fault_exit(void) {
    return routines.fault;
}
