/* Opens a profiled object, checks that it is the same build, and reads its code; see code_file.h.
 */
#include "tools/cli/code_file.h"

#include "reports/symbols/elf_file.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

enum { WINDOW_SIZE = 4096 };

struct code_reader {
    struct elf_file file;
    /* The bytes that were read last, which usually hold the next instruction too. */
    uint64_t start;
    size_t size;
    uint8_t window[WINDOW_SIZE];
};

static const char *open_vdso(struct elf_file *file) {
    const GElf_Ehdr *header = (const GElf_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    size_t size = header ? header->e_shoff + (size_t)header->e_shnum * header->e_shentsize : 0;
    return elf_file_open_image(file, header, size) ? "this kernel has no vDSO" : NULL;
}

static const char *open_object(struct elf_file *file, const char *path) {
    if (strcmp(path, "[vdso]") == 0)
        return open_vdso(file);
    if (!*path || *path == '[')
        return "this code came from no file";
    int error = elf_file_open(file, path);
    if (error != -ENOEXEC)
        return error ? strerror(-error) : NULL;
    return S_ISREG(file->status.st_mode) ? "it is not an ELF file" : "it is not a regular file";
}

static const char *check_build(const struct elf_file *file, const char *build_id) {
    char found[2 * SYMBOLS_MAX_BUILD_ID + 1];
    symbols_format_build_id(found, file->build_id, file->build_id_size);
    if (*build_id && strcmp(found, build_id) != 0)
        return "it was rebuilt after the profile was made (its build ID differs)";
    return NULL;
}

void code_file_open(struct code_file *file, const struct profile *profile, uint32_t object) {
    const char *build_id = profile_text(profile, profile_build_id(profile, object));
    *file = (struct code_file){.reader = memory_allocate(1, sizeof *file->reader)};
    struct elf_file *elf = &file->reader->file;
    file->problem = open_object(elf, profile_text(profile, object));
    if (!file->problem)
        file->problem = check_build(elf, build_id);
    GElf_Ehdr header;
    if (!file->problem && gelf_getehdr(elf->elf, &header))
        file->disassembler = disassembler_for(header.e_machine);
    if (!file->problem && !file->disassembler)
        file->problem = "it is for another kind of processor";
    file->modified = elf->status.st_mtime;
    file->is_verified = !file->problem && *build_id;
}

void code_file_close(struct code_file *file) {
    elf_file_close(&file->reader->file);
    free(file->reader);
}

static void move_window(struct code_reader *reader, uint64_t address) {
    const struct elf_file *file = &reader->file;
    reader->start = address;
    reader->size = 0;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t offset = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || offset >= segment.p_filesz ||
            segment.p_offset > file->size || segment.p_filesz > file->size - segment.p_offset)
            continue;
        size_t size = segment.p_filesz - offset;
        size = size < WINDOW_SIZE ? size : WINDOW_SIZE;
        if (elf_file_read_range(file, reader->window, segment.p_offset + offset, size))
            reader->size = size;
        return;
    }
}

size_t code_file_read(const struct code_file *file, uint64_t address, uint8_t *bytes, size_t size) {
    struct code_reader *reader = file->reader;
    if (file->problem)
        return 0;
    if (size > reader->size || address - reader->start > reader->size - size)
        move_window(reader, address);
    size_t offset = address - reader->start;
    size = size < reader->size - offset ? size : reader->size - offset;
    memcpy(bytes, reader->window + offset, size);
    return size;
}
