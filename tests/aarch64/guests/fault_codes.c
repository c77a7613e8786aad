/* Each kind of fault gives the signal, the code, the address and the pc that Linux gives. */
#include "tests/guests/check.h"

#include <setjmp.h>

static sigjmp_buf escape;
static struct {
    int signal, code;
    uintptr_t address, pc, fault_address;
    uint64_t syndrome;
} seen;

static void note(int sig, siginfo_t *info, void *context) {
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    const struct esr_context *record = (const struct esr_context *)machine->__reserved;
    while (record->head.magic && record->head.magic != ESR_MAGIC)
        record = (const struct esr_context *)((const char *)record + record->head.size);
    seen.signal = sig;
    seen.code = info->si_code;
    seen.address = (uintptr_t)info->si_addr;
    seen.pc = machine->pc;
    seen.fault_address = machine->fault_address;
    seen.syndrome = record->head.magic ? record->esr : 0;
    siglongjmp(escape, 1);
}

/* Each of these is one instruction, which takes its address in x0. */
extern const char load[], store[], store_pair[], load_exclusive[], undefined[], privileged[];
asm("    .text\n"
    "    .globl load, store, store_pair, load_exclusive, undefined, privileged\n"
    "load:           ldr  x1, [x0]\n"
    "                ret\n"
    "store:          str  x1, [x0], #8\n"
    "                ret\n"
    "store_pair:     stp  x16, x17, [x0]\n"
    "                ret\n"
    "load_exclusive: ldxr x1, [x0]\n"
    "                ret\n"
    "undefined:      udf  #7\n"
    "privileged:     mrs  x0, sctlr_el1\n"
    "                ret\n");

static int faults(const void *code, const void *argument, int signal, int kind, const void *at) {
    if (!sigsetjmp(escape, 1)) {
        ((void (*)(const void *))code)(argument);
        return 0;
    }
    return seen.signal == signal && seen.code == kind && seen.address == (uintptr_t)at &&
           seen.pc == (uintptr_t)code;
}

int main(void) {
    enum {
        CLASS = 26,
        FETCH_ABORT = 0x20,
        MISALIGNED_PC = 0x22,
        DATA_ABORT = 0x24,
        WRITE = 1 << 6
    };
    on_signal(SIGSEGV, note, 0);
    on_signal(SIGBUS, note, 0);
    on_signal(SIGILL, note, 0);
    unsigned char *readable = map_pages(3, PROT_READ), *gone = readable + PAGE;
    CHECK(munmap(gone, PAGE) == 0);

    CHECK(faults(load, gone, SIGSEGV, SEGV_MAPERR, gone));
    CHECK(seen.syndrome >> CLASS == DATA_ABORT && !(seen.syndrome & WRITE));
    CHECK(seen.fault_address == (uintptr_t)gone);
    CHECK(faults(store, readable, SIGSEGV, SEGV_ACCERR, readable) && seen.syndrome & WRITE);
    CHECK(faults(store_pair, readable, SIGSEGV, SEGV_ACCERR, readable));
    CHECK(faults(load_exclusive, gone, SIGSEGV, SEGV_MAPERR, gone));

    /* The top byte of an address is ignored, and is left out of the report. */
    CHECK(!faults(load, readable + (UINT64_C(0x5a) << 56), 0, 0, NULL));
    CHECK(faults(load, gone + (UINT64_C(0x5a) << 56), SIGSEGV, SEGV_MAPERR, gone));

    CHECK(faults(undefined, NULL, SIGILL, ILL_ILLOPC, undefined));
    CHECK(faults(privileged, NULL, SIGILL, ILL_ILLOPC, privileged));

    CHECK(faults(gone, NULL, SIGSEGV, SEGV_MAPERR, gone) && seen.syndrome >> CLASS == FETCH_ABORT);
    CHECK(faults(readable, NULL, SIGSEGV, SEGV_ACCERR, readable));
    CHECK(faults(load + 2, NULL, SIGBUS, BUS_ADRALN, load + 2));
    CHECK(seen.syndrome >> CLASS == MISALIGNED_PC);

    void *empty = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, memfd_create("empty", 0), 0);
    CHECK(empty != MAP_FAILED && faults(load, empty, SIGBUS, BUS_ADRERR, empty));
    CHECK(faults(empty, NULL, SIGBUS, BUS_ADRERR, empty));
    return 0;
}
