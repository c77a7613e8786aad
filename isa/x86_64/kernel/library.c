/* Links the runtime and the Zydis shared library without a dynamic loader.
 *
 * Debian ships Zydis only as a shared library. A dynamic loader of our own would obey the guest's
 * LD_* variables and bring a second libc into the process, so the vm maps the file and this
 * relocates it. It asks for three string functions, and reads its stack canary through fs. */
#include "isa/isa.h"

#include <Zydis/Zydis.h>
#include <asm/prctl.h>
#include <string.h>
#include <sys/syscall.h>

#ifndef DT_RELR
#define DT_RELRSZ 35
#define DT_RELR 36
#endif

struct image {
    uint64_t base;
    uint64_t tags[DT_RELR + 1];
    const uint32_t *gnu_hash;
};

static void read_image(struct image *image, uint64_t base, const Elf64_Dyn *dynamic) {
    *image = (struct image){.base = base};
    for (; dynamic->d_tag != DT_NULL; dynamic++) {
        if ((uint64_t)dynamic->d_tag <= DT_RELR)
            image->tags[dynamic->d_tag] = dynamic->d_un.d_val;
        else if (dynamic->d_tag == DT_GNU_HASH)
            image->gnu_hash = (const uint32_t *)(base + dynamic->d_un.d_ptr);
    }
}

static const Elf64_Sym *symbol_at(const struct image *image, size_t index) {
    return (const Elf64_Sym *)(image->base + image->tags[DT_SYMTAB]) + index;
}

static bool is_named(const struct image *image, const Elf64_Sym *symbol, const char *name) {
    return !strcmp((const char *)(image->base + image->tags[DT_STRTAB]) + symbol->st_name, name);
}

static void missing_function(void) {
    __builtin_trap();
}

static uint64_t resolve(const struct image *image, const Elf64_Sym *symbol) {
    if (symbol->st_shndx != SHN_UNDEF)
        return image->base + symbol->st_value;
    /* The checked forms only take one more argument. */
    if (is_named(image, symbol, "memcpy") || is_named(image, symbol, "__memcpy_chk"))
        return (uintptr_t)memcpy;
    if (is_named(image, symbol, "memset") || is_named(image, symbol, "__memset_chk"))
        return (uintptr_t)memset;
    if (is_named(image, symbol, "strlen"))
        return (uintptr_t)strlen;
    return (uintptr_t)missing_function;
}

static bool apply_table(const struct image *image, uint64_t offset, uint64_t size) {
    const Elf64_Rela *entry = (const Elf64_Rela *)(image->base + offset);
    for (; size >= sizeof *entry; entry++, size -= sizeof *entry) {
        uint64_t *place = (uint64_t *)(image->base + entry->r_offset);
        unsigned type = ELF64_R_TYPE(entry->r_info);
        if (type == R_X86_64_RELATIVE)
            *place = image->base + entry->r_addend;
        else if (type == R_X86_64_64 || type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT)
            *place = resolve(image, symbol_at(image, ELF64_R_SYM(entry->r_info))) + entry->r_addend;
        else if (type != R_X86_64_NONE)
            return false;
    }
    return true;
}

/* An even entry is an address; an odd one is a bitmap of the 63 words that follow. */
static void apply_packed(const struct image *image) {
    const uint64_t *entries = (const uint64_t *)(image->base + image->tags[DT_RELR]);
    uint64_t next = 0;
    for (size_t i = 0; i < image->tags[DT_RELRSZ] / sizeof *entries; i++) {
        bool is_bitmap = entries[i] & 1;
        uint64_t *place = (uint64_t *)(image->base + (is_bitmap ? next : entries[i]));
        for (uint64_t bits = is_bitmap ? entries[i] >> 1 : 1; bits; bits &= bits - 1)
            place[__builtin_ctzll(bits)] += image->base;
        next = is_bitmap ? next + 63 * sizeof *place : entries[i] + sizeof *place;
    }
}

static bool relocate(const struct image *image) {
    apply_packed(image);
    return apply_table(image, image->tags[DT_RELA], image->tags[DT_RELASZ]) &&
           apply_table(image, image->tags[DT_JMPREL], image->tags[DT_PLTRELSZ]);
}

void isa_relocate_self(void) {
    extern const char __ehdr_start[] __attribute__((visibility("hidden")));
    extern Elf64_Dyn _DYNAMIC[] __attribute__((visibility("hidden")));
    struct image self;
    read_image(&self, (uintptr_t)__ehdr_start, _DYNAMIC);
    relocate(&self);
}

static uint64_t find_function(const struct image *image, const char *name) {
    const uint32_t *table = image->gnu_hash;
    const uint32_t *buckets = table + 4 + 2 * table[2], *chains = buckets + table[0];
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    for (uint32_t i = buckets[hash % table[0]]; i >= table[1]; i++) {
        if (is_named(image, symbol_at(image, i), name))
            return resolve(image, symbol_at(image, i));
        if (chains[i - table[1]] & 1)
            break;
    }
    return 0;
}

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
    static const uint64_t stand_in[8];
    uint64_t guest_base = isa_current_thread()->registers.fs_base, self = 0;
    /* Every libc keeps the canary beside a pointer from the thread block to itself. */
    bool has_canary =
        guest_base && isa_copy(&self, (void *)guest_base, sizeof self) == sizeof self &&
        self == guest_base && guest_base % ISA_PAGE_SIZE <= ISA_PAGE_SIZE - sizeof stand_in;
    if (!has_canary)
        isa_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)stand_in, 0, 0, 0, 0);
    uint64_t result = x86_call_library(function, arguments);
    if (!has_canary)
        isa_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)guest_base, 0, 0, 0, 0);
    return result;
}

#define CALL(name, ...) call_zydis(zydis.name, (const uint64_t[8]){__VA_ARGS__})

bool isa_init(uint64_t base, const void *dynamic_section) {
    struct image image;
    read_image(&image, base, dynamic_section);
    if (!image.gnu_hash || !relocate(&image))
        return false;
    bool complete = true;
#define FIND(name) complete &= (zydis.name = find_function(&image, #name)) != 0;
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
