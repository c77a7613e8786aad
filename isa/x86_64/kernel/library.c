/* Calls the Zydis shared library from the runtime, outside generated code.
 *
 * Debian ships Zydis only as a shared library, which the vm maps and relocates (vm/load/linker.h).
 * It reads its stack canary through fs, which belongs to the guest, so each call goes through a
 * wrapper here. */
#include "isa/isa.h"

#include <Zydis/Zydis.h>
#include <asm/prctl.h>
#include <string.h>
#include <sys/syscall.h>

/* clang-format off */
#define ZYDIS_FUNCTIONS(X) \
    X(ZydisGetVersion) \
    X(ZydisDecoderInit) \
    X(ZydisDecoderDecodeFull) \
    X(ZydisMnemonicGetString) \
    X(ZydisDisassembleIntel) \
    X(ZydisRegisterGetClass) \
    X(ZydisRegisterGetId)
/* clang-format on */

#define DECLARE(name) uint64_t name;
static struct { ZYDIS_FUNCTIONS(DECLARE) } zydis;

uint64_t x86_call_library(uint64_t function, const uint64_t arguments[8]);

/* The canary need only be readable and stay put. A guest's fs may be neither: it starts as zero. */
static uint64_t call_zydis(uint64_t function, const uint64_t arguments[8]) {
    static const uint64_t spare_block[8];
    uint64_t guest_base = isa_current_thread()->registers.fs_base, self = 0;
    /* Every libc keeps the canary beside a pointer from the thread block to itself. */
    bool has_canary = guest_base &&
                      isa_copy(&self, (void *)guest_base, sizeof self) == sizeof self &&
                      self == guest_base &&
                      guest_base % ISA_SMALLEST_PAGE <= ISA_SMALLEST_PAGE - sizeof spare_block;
    if (!has_canary)
        isa_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)spare_block, 0, 0, 0, 0);
    uint64_t result = x86_call_library(function, arguments);
    if (!has_canary)
        isa_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)guest_base, 0, 0, 0, 0);
    return result;
}

#define CALL(name, ...) call_zydis(zydis.name, (const uint64_t[8]){__VA_ARGS__})

bool isa_init(uint64_t (*find)(const void *library, const char *name), const void *library) {
    bool complete = true;
#define FIND(name) complete &= (zydis.name = find(library, #name)) != 0;
    ZYDIS_FUNCTIONS(FIND)
    /* Its structures change between minor versions. */
    return complete && CALL(ZydisGetVersion, 0) >> 32 == ZYDIS_VERSION >> 32;
}

ZyanStatus ZydisDecoderInit(ZydisDecoder *decoder, ZydisMachineMode machine_mode,
                            ZydisStackWidth stack_width) {
    return CALL(ZydisDecoderInit, (uintptr_t)decoder, machine_mode, stack_width);
}

ZyanStatus ZydisDecoderDecodeFull(const ZydisDecoder *decoder, const void *buffer, ZyanUSize length,
                                  ZydisDecodedInstruction *instruction,
                                  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]) {
    return CALL(ZydisDecoderDecodeFull, (uintptr_t)decoder, (uintptr_t)buffer, length,
                (uintptr_t)instruction, (uintptr_t)operands);
}

/* A call can cost two system calls, so the answers to these small questions are kept. */

struct known_register {
    uint8_t class;
    int8_t id;
    bool is_known;
};

const char *ZydisMnemonicGetString(ZydisMnemonic mnemonic) {
    static const char *names[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    if (!names[mnemonic])
        names[mnemonic] = (const char *)CALL(ZydisMnemonicGetString, mnemonic);
    return names[mnemonic];
}

static const struct known_register *known_register(ZydisRegister reg) {
    static struct known_register registers[ZYDIS_REGISTER_MAX_VALUE + 1];
    if (!registers[reg].is_known)
        registers[reg] = (struct known_register){(uint8_t)CALL(ZydisRegisterGetClass, reg),
                                                 (int8_t)CALL(ZydisRegisterGetId, reg), true};
    return &registers[reg];
}

ZydisRegisterClass ZydisRegisterGetClass(ZydisRegister reg) {
    return (ZydisRegisterClass)known_register(reg)->class;
}

ZyanI8 ZydisRegisterGetId(ZydisRegister reg) {
    return known_register(reg)->id;
}

size_t isa_disassemble(const uint8_t *bytes, size_t size, uint64_t address, char *text,
                       size_t text_size) {
    ZydisDisassembledInstruction instruction = {0};
    *text = 0;
    ZyanStatus status = CALL(ZydisDisassembleIntel, ZYDIS_MACHINE_MODE_LONG_64, address,
                             (uintptr_t)bytes, size, (uintptr_t)&instruction);
    if (!ZYAN_SUCCESS(status) || strlen(instruction.text) >= text_size)
        return 0;
    memcpy(text, instruction.text, strlen(instruction.text) + 1);
    return instruction.info.length;
}
