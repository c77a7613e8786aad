/* Reads an ELF file's headers and indexes its functions. The file may be damaged, so each table
 * is checked against its size. Runs outside generated code. */
#include "vm/load/elf_view.h"

#include "vm/base/system.h"

/* Returns NULL unless the array lies within the file, suitably aligned. */
static const void *array_at(const struct elf_view *view, uint64_t offset, uint64_t count,
                            size_t size, size_t alignment) {
    bool fits = offset <= view->size && count <= (view->size - offset) / size;
    return fits && offset % alignment == 0 ? view->bytes + offset : NULL;
}

#define ARRAY_AT(view, type, offset, count) \
    ((const type *)array_at(view, offset, count, sizeof(type), _Alignof(type)))

static bool is_loadable(const struct elf_view *view, const Elf64_Phdr *segment) {
    return (!segment->p_filesz || ARRAY_AT(view, uint8_t, segment->p_offset, segment->p_filesz)) &&
           segment->p_filesz <= segment->p_memsz && segment->p_vaddr < ISA_ADDRESS_LIMIT &&
           segment->p_memsz < ISA_ADDRESS_LIMIT - segment->p_vaddr &&
           (!segment->p_filesz || (segment->p_vaddr - segment->p_offset) % page_size() == 0);
}

enum launch_failure elf_open(struct elf_view *view, const void *bytes, size_t size) {
    const Elf64_Ehdr *header = bytes;
    *view = (struct elf_view){.bytes = bytes, .size = size, .header = header};
    if (size < SELFMAG || memcmp(bytes, ELFMAG, SELFMAG) != 0)
        return LAUNCH_NOT_EXECUTABLE;
    if (size > EI_CLASS && view->bytes[EI_CLASS] == ELFCLASS32)
        return LAUNCH_32_BIT;
    if (size < sizeof *header)
        return LAUNCH_DAMAGED;
    if (header->e_machine != ISA_ELF_MACHINE)
        return LAUNCH_FOREIGN;
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
        return LAUNCH_NOT_EXECUTABLE;
    view->segments = ARRAY_AT(view, Elf64_Phdr, header->e_phoff, header->e_phnum);
    if (!view->segments || header->e_phentsize != sizeof(Elf64_Phdr) ||
        !elf_find_segment(view, PT_LOAD))
        return LAUNCH_DAMAGED;
    for (unsigned i = 0; i < header->e_phnum; i++)
        if (view->segments[i].p_type == PT_LOAD && !is_loadable(view, &view->segments[i]))
            return LAUNCH_DAMAGED;
    return elf_find_segment(view, PT_INTERP) && !elf_interpreter(view) ? LAUNCH_DAMAGED : LAUNCH_OK;
}

const Elf64_Phdr *elf_find_segment(const struct elf_view *view, uint32_t type) {
    for (unsigned i = 0; i < view->header->e_phnum; i++)
        if (view->segments[i].p_type == type)
            return &view->segments[i];
    return NULL;
}

const Elf64_Phdr *elf_code_segment(const struct elf_view *view, uint64_t file_offset) {
    for (unsigned i = 0; i < view->header->e_phnum; i++) {
        const Elf64_Phdr *segment = &view->segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            file_offset >= page_floor(segment->p_offset) &&
            file_offset < segment->p_offset + segment->p_filesz)
            return segment;
    }
    return NULL;
}

const char *elf_interpreter(const struct elf_view *view) {
    const Elf64_Phdr *segment = elf_find_segment(view, PT_INTERP);
    if (!segment || segment->p_filesz < 2 || segment->p_filesz > LAUNCH_PATH_SIZE)
        return NULL;
    const char *path = ARRAY_AT(view, char, segment->p_offset, segment->p_filesz);
    return path && !path[segment->p_filesz - 1] ? path : NULL;
}

size_t elf_build_id(const struct elf_view *view, const uint8_t **id) {
    for (unsigned i = 0; i < view->header->e_phnum; i++) {
        const Elf64_Phdr *segment = &view->segments[i];
        uint64_t padding = segment->p_align == 8 ? 7 : 3;
        for (uint64_t done = 0; segment->p_type == PT_NOTE && done < segment->p_filesz;) {
            uint64_t offset = segment->p_offset + done;
            const Elf64_Nhdr *note = ARRAY_AT(view, Elf64_Nhdr, offset, 1);
            if (!note)
                break;
            uint64_t name_end = (sizeof *note + note->n_namesz + padding) & ~padding;
            *id = ARRAY_AT(view, uint8_t, offset + name_end, note->n_descsz);
            if (*id && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
                !memcmp(note + 1, "GNU", 4))
                return note->n_descsz;
            done += (name_end + note->n_descsz + padding) & ~padding;
        }
    }
    return 0;
}

/* Linkers write .eh_frame_hdr in one encoding only. */
static void index_unwind_table(struct elf_view *view) {
    enum { USUAL_ENCODING = 0x3b031b01, HEADER_WORDS = 3 };
    const Elf64_Phdr *segment = elf_find_segment(view, PT_GNU_EH_FRAME);
    const uint32_t *header =
        segment ? ARRAY_AT(view, uint32_t, segment->p_offset, HEADER_WORDS) : NULL;
    if (!header || header[0] != USUAL_ENCODING)
        return;
    view->unwind_table = ARRAY_AT(view, int32_t, segment->p_offset + HEADER_WORDS * sizeof *header,
                                  2 * (uint64_t)header[2]);
    view->unwind_count = view->unwind_table ? header[2] : 0;
    view->unwind_base = segment->p_vaddr;
}

void elf_index(struct elf_view *view) {
    index_unwind_table(view);
    const Elf64_Ehdr *header = view->header;
    const Elf64_Shdr *sections = ARRAY_AT(view, Elf64_Shdr, header->e_shoff, header->e_shnum);
    if (!sections || header->e_shstrndx >= header->e_shnum)
        return;
    unsigned stub_ranges = 0;
    for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        const char *name = ARRAY_AT(
            view, char, sections[header->e_shstrndx].sh_offset + section->sh_name, sizeof ".iplt");
        if (name && section->sh_flags & SHF_EXECINSTR && stub_ranges < ELF_MAX_STUB_RANGES &&
            (after_prefix(name, ".plt") || after_prefix(name, ".iplt"))) {
            view->stubs[stub_ranges].start = section->sh_addr;
            view->stubs[stub_ranges++].end = section->sh_addr + section->sh_size;
        }
        if (section->sh_type == SHT_SYMTAB ||
            (section->sh_type == SHT_DYNSYM && !view->unwind_count && !view->symbols)) {
            size_t count = section->sh_size / sizeof(Elf64_Sym);
            view->symbols = ARRAY_AT(view, Elf64_Sym, section->sh_offset, count);
            view->symbol_count = view->symbols ? count : 0;
        }
    }
}

static uint64_t unwind_start(const struct elf_view *view, size_t index) {
    return view->unwind_base + (uint64_t)(int64_t)view->unwind_table[2 * index];
}

static uint64_t extra_start(const struct elf_view *view, size_t index) {
    return view->extra_starts[index];
}

/* Searches part of a sorted table, without a branch that would be mispredicted. */
static inline size_t starts_up_to(const struct elf_view *view,
                                  uint64_t (*start_at)(const struct elf_view *, size_t), size_t low,
                                  size_t count, uint64_t address) {
    for (; count; count /= 2)
        low += (count - count / 2) & -(size_t)(start_at(view, low + count / 2) <= address);
    return low;
}

static size_t unwind_starts_up_to(const struct elf_view *view, uint64_t address) {
    size_t low = 0, high = view->unwind_count;
    if (view->guide_count && address >= unwind_start(view, 0)) {
        size_t last = view->guide_count - 1;
        size_t entry = lesser((address - unwind_start(view, 0)) >> view->guide_shift, last);
        low = view->guide[entry];
        high = entry < last ? view->guide[entry + 1] : high;
    }
    return starts_up_to(view, unwind_start, low, high - low, address);
}

/* Narrows [*start, *end) to two neighbours in one sorted table, of which `passed` come first. */
static inline void narrow(const struct elf_view *view,
                          uint64_t (*start_at)(const struct elf_view *, size_t), size_t count,
                          size_t passed, uint64_t *start, uint64_t *end) {
    if (passed)
        *start = greater(*start, start_at(view, passed - 1));
    if (passed < count)
        *end = lesser(*end, start_at(view, passed));
}

void elf_function_around(const struct elf_view *view, uint64_t address, uint64_t *start,
                         uint64_t *end) {
    *start = 0;
    *end = UINT64_MAX;
    narrow(view, unwind_start, view->unwind_count, unwind_starts_up_to(view, address), start, end);
    narrow(view, extra_start, view->extra_count,
           starts_up_to(view, extra_start, 0, view->extra_count, address), start, end);
}

static void sift_down(uint64_t *heap, size_t root, size_t count) {
    for (size_t child; (child = 2 * root + 1) < count; root = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        uint64_t value = heap[root];
        if (value >= heap[child])
            return;
        heap[root] = heap[child];
        heap[child] = value;
    }
}

static void sort(uint64_t *values, size_t count) {
    for (size_t root = count / 2; root--;)
        sift_down(values, root, count);
    while (count > 1) {
        uint64_t largest = values[0];
        values[0] = values[--count];
        values[count] = largest;
        sift_down(values, 0, count);
    }
}

/* A short table is searched quickly enough without a guide. */
static uint32_t guide_length(const struct elf_view *view) {
    enum { SHORT_TABLE = 1024, FUNCTIONS_PER_ENTRY = 4 };
    return view->unwind_count < SHORT_TABLE ? 0 : view->unwind_count / FUNCTIONS_PER_ENTRY;
}

size_t elf_storage_size(const struct elf_view *view) {
    return view->symbol_count * sizeof *view->extra_starts +
           guide_length(view) * sizeof *view->guide;
}

/* Even if the table is not sorted as it should be, a search ends between two starts that lie on
 * either side of its address. */
static void make_guide(struct elf_view *view, uint32_t *guide) {
    uint32_t length = guide_length(view), shift = 0, passed = 0;
    if (!length)
        return;
    uint64_t first = unwind_start(view, 0);
    while ((unwind_start(view, view->unwind_count - 1) - first) >> shift >= length)
        shift++;
    for (uint32_t entry = 0; entry < length; entry++) {
        while (passed < view->unwind_count &&
               (greater(unwind_start(view, passed), first) - first) >> shift < entry)
            passed++;
        guide[entry] = passed;
    }
    view->guide = guide;
    view->guide_count = length;
    view->guide_shift = shift;
}

/* Most symbols are in the unwind table already. */
void elf_add_symbols(struct elf_view *view, uint64_t *storage) {
    size_t count = 0;
    make_guide(view, (uint32_t *)(storage + view->symbol_count));
    for (size_t i = 0; i < view->symbol_count; i++) {
        const Elf64_Sym *symbol = &view->symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
            continue;
        size_t passed = unwind_starts_up_to(view, symbol->st_value);
        if (!passed || unwind_start(view, passed - 1) != symbol->st_value)
            storage[count++] = symbol->st_value;
    }
    sort(storage, count);
    view->extra_starts = storage;
    view->extra_count = count;
}

bool elf_in_stubs(const struct elf_view *view, uint64_t address) {
    for (unsigned i = 0; i < ELF_MAX_STUB_RANGES; i++)
        if (address >= view->stubs[i].start && address < view->stubs[i].end)
            return true;
    return false;
}
