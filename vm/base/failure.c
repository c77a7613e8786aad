/* Tells the user why the runtime must end a process, and at which instruction. It may run in the
 * signal handler. */
#include "vm/base/failure.h"

#include "vm/attach/attach.h"
#include "vm/linux/signal_catch.h"
#include "vm/tool.h"

enum { LONGEST_INSTRUCTION = 16, PLACE_SIZE = 224 };

/* Gives the address, bytes and disassembly. Returns whether the bytes are an instruction. */
static bool describe_place(char text[PLACE_SIZE], uint64_t address) {
    uint8_t bytes[LONGEST_INSTRUCTION];
    char assembly[128];
    size_t size = signal_safe_copy(bytes, (void *)address, sizeof bytes);
    size_t used = isa_disassemble(bytes, size, address, assembly, sizeof assembly);
    size_t length = format(text, PLACE_SIZE, "0x%lx:", address);
    for (size_t i = 0; i < (used ? used : size); i++)
        length += format(text + length, PLACE_SIZE - length, " %x%x", bytes[i] >> 4, bytes[i] & 15);
    format(text + length, PLACE_SIZE - length, " (%s)", used ? assembly : "no instruction");
    return used;
}

void failure_explain_illegal(struct vm_thread *thread) {
    char place[PLACE_SIZE], text[512];
    if (describe_place(place, thread->cpu.pc))
        return;
    format(text, sizeof text,
           "a process died of SIGILL at %s; if it runs without simprof, it was built for a newer "
           "processor than simprof can decode",
           place);
    tool_notice(text);
}

static _Noreturn void end_process(const char *kind, const char *reason) {
    static bool is_failing;
    if (attach_is_on)
        attach_abandon(reason, 0);
    if (!__atomic_exchange_n(&is_failing, true, __ATOMIC_RELAXED)) {
        char place[PLACE_SIZE] = "its start", text[512];
        if (thread_any_is_installed) {
            struct vm_thread *thread = vm_current_thread();
            signal_allow_faults(thread);
            describe_place(place, thread->cpu.pc);
        }
        format(text, sizeof text, "%s%s; the program was at %s", kind, reason, place);
        tool_notice(text);
    }
    for (;;)
        SYSCALL(exit_group, 125);
}

void vm_fail(const char *reason) {
    end_process(FAILURE_NOTICE, reason);
}

void vm_stop_at_limit(const char *reason) {
    end_process(LIMIT_NOTICE, reason);
}

void runtime_check_failed(const char *condition, const char *function) {
    char reason[224];
    format(reason, sizeof reason, "the check \"%s\" failed in %s", condition, function);
    vm_fail(reason);
}
