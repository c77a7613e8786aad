/* Applies an ELF image's relocations, and looks its symbols up by their GNU hash. Runs once at
 * start-up. The runtime is relocated here too, so this file must not use a global pointer. */
#include "vm/load/linker.h"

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
    /* The decoder needs three string functions. Their fortified forms take one more argument, which
     * ours ignore. */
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
        if (type == ISA_RELOCATE_BASE)
            *place = image->base + entry->r_addend;
        else if (type == ISA_RELOCATE_SYMBOL || type == ISA_RELOCATE_GOT ||
                 type == ISA_RELOCATE_PLT)
            *place = resolve(image, symbol_at(image, ELF64_R_SYM(entry->r_info))) + entry->r_addend;
        else if (type != ISA_RELOCATE_NOTHING)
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

void linker_relocate_self(void) {
    extern Elf64_Dyn _DYNAMIC[] __attribute__((visibility("hidden")));
    struct image self;
    read_image(&self, (uintptr_t)__ehdr_start, _DYNAMIC);
    relocate(&self);
}

static uint64_t find_function(const void *library, const char *name) {
    const struct image *image = library;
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

bool linker_link_decoder(uint64_t base, const Elf64_Dyn *dynamic) {
    struct image image;
    read_image(&image, base, dynamic);
    return SIMPROF_HAS_DECODER_LIBRARY && image.gnu_hash && relocate(&image) &&
           isa_init(find_function, &image);
}
