/* perf's registers by the DWARF numbers of the System V ABI; see isa/host/unwinding.h. */
#include "isa/host/unwinding.h"

#include <asm/perf_regs.h>
#include <elf.h>

#define NUMBER(name, dwarf) [PERF_REG_X86_##name] = ((dwarf) + 1)

const struct unwind_machine UNWIND_MACHINE = {
    .elf_machine = EM_X86_64,
    .stack_pointer = 7,
    .program_counter = 16,
    .by_perf_bit = {NUMBER(AX, 0), NUMBER(DX, 1), NUMBER(CX, 2), NUMBER(BX, 3), NUMBER(SI, 4),
                    NUMBER(DI, 5), NUMBER(BP, 6), NUMBER(SP, 7), NUMBER(R8, 8), NUMBER(R9, 9),
                    NUMBER(R10, 10), NUMBER(R11, 11), NUMBER(R12, 12), NUMBER(R13, 13),
                    NUMBER(R14, 14), NUMBER(R15, 15), NUMBER(IP, 16)},
};
