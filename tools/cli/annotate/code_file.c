/* Opens an object with libelf, and checks that it is the build that was profiled. */
#include "tools/cli/annotate/code_file.h"

#include "isa/host/disassembly.h"
#include "reports/symbols/symbols.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_build_id(Elf *elf, const char *expected) {
    const uint8_t *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, (const void **)&bytes);
    if (size <= 0 || strlen(expected) != 2 * (size_t)size)
        return false;
    char *found = memory_allocate(strlen(expected) + 1, 1);
    symbols_format_build_id(found, bytes, (size_t)size);
    bool is_same = strcmp(found, expected) == 0;
    free(found);
    return is_same;
}

static const char *load(struct code_file *file, const char *path, const char *build_id) {
    if (!*path || *path == '[')
        return "this code came from no file";
    struct stat status;
    if (stat(path, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file";
    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (file->fd < 0)
        return strerror(errno);
    file->modified = status.st_mtime;
    elf_version(EV_CURRENT);
    file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, NULL);
    GElf_Ehdr header;
    if (!file->elf || !gelf_getehdr(file->elf, &header))
        return "it is not an ELF file";
    if (*build_id && !has_build_id(file->elf, build_id))
        return "it was rebuilt after the profile was made (its build ID differs)";
    if (!disassembly_knows_machine(header.e_machine))
        return "it is for another kind of processor";
    file->is_verified = *build_id != 0;
    return NULL;
}

void code_file_open(struct code_file *file, const struct profile *profile, uint32_t object) {
    *file = (struct code_file){.fd = -1};
    file->problem = load(file, profile_text(profile, object),
                         profile_text(profile, profile_build_id(profile, object)));
}

void code_file_close(struct code_file *file) {
    elf_end(file->elf);
    if (file->fd >= 0)
        close(file->fd);
}

const uint8_t *code_file_bytes(const struct code_file *file, uint64_t address, size_t *size) {
    size_t file_size = 0;
    const char *image = file->problem ? NULL : elf_rawfile(file->elf, &file_size);
    GElf_Phdr segment;
    for (int i = 0; image && gelf_getphdr(file->elf, i, &segment); i++) {
        uint64_t offset = address - segment.p_vaddr;
        if (segment.p_type != PT_LOAD || offset >= segment.p_filesz ||
            segment.p_offset > file_size || segment.p_filesz > file_size - segment.p_offset)
            continue;
        *size = segment.p_filesz - offset;
        return (const uint8_t *)image + segment.p_offset + offset;
    }
    return NULL;
}
