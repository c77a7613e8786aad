/* Finds out where a running process has its code, and opens the files that it came from. They may
 * be in another mount namespace, or have been deleted or replaced since. */
#include "tools/attach/internal.h"

#include "reports/base/text.h"
#include "reports/symbols/elf_file.h"
#include "reports/symbols/foreign_files.h"
#include "tools/collector/collector.h"
#include "tools/host/process_maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* Libraries list their restartable sequences there. The runtime would leave at the first. */
#define RSEQ_SECTION "__rseq_cs"
#define USER_SPACE_END (UINT64_C(1) << 48)

static bool is_deleted(const char *path) {
    static const char suffix[] = " (deleted)";
    size_t length = strlen(path);
    return length >= sizeof suffix && !strcmp(path + length - strlen(suffix), suffix);
}

static int open_if_same(const char *path, uint64_t inode) {
    struct stat status;
    int fd = elf_file_local_descriptor(path);
    if (fd < 0 || !inode || (!fstat(fd, &status) && status.st_ino == inode))
        return fd;
    close(fd);
    return -ESTALE;
}

/* The first way is exact, but needs privileges. The last trusts the path alone, since an overlay
 * file system may show another inode than the mapping does. */
static int open_mapped(pid_t tid, const struct process_maps *maps) {
    char *exact =
        memory_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, maps->start, maps->end);
    char *inside = memory_format("/proc/%d/root%s", tid, maps->name);
    char *program = memory_format("/proc/%d/exe", tid);
    const char *const paths[] = {inside, maps->name, program};
    int fd = open_if_same(exact, 0);
    for (size_t i = 0; i < LENGTH_OF(paths) && fd < 0; i++)
        fd = open_if_same(paths[i], maps->inode);
    if (fd < 0 && !is_deleted(maps->name))
        fd = open_if_same(inside, 0);
    free(exact);
    free(inside);
    free(program);
    return fd;
}

static void examine(struct attempt *attempt, struct mapped_file *file) {
    struct elf_file elf;
    if (elf_file_adopt(&elf, fcntl(file->fd, F_DUPFD_CLOEXEC, 0))) {
        close(file->fd); /* a JIT's memory, perhaps */
        file->fd = -1;
        return;
    }
    if (elf_file_find(&elf, RSEQ_SECTION))
        attempt_fail(attempt, "its %s " OBSTACLE_RSEQ, text_base_name(file->path));
    elf_file_close(&elf);
    if (is_deleted(file->path) || foreign_files_have_root())
        foreign_files_add(file->path, fcntl(file->fd, F_DUPFD_CLOEXEC, 0));
}

static struct mapped_file *file_of(struct attempt *attempt, pid_t tid,
                                   const struct process_maps *maps) {
    ARRAY_EACH (struct mapped_file *, known, &attempt->files) {
        if ((*known)->inode == maps->inode && !strcmp((*known)->path, maps->name))
            return *known;
    }
    struct mapped_file *file = memory_allocate(1, sizeof *file);
    *file = (struct mapped_file){memory_copy_string(maps->name), maps->inode, -1};
    ARRAY_PUSH(&attempt->files, file);
    int fd = *maps->name == '/' ? open_mapped(tid, maps) : -1;
    if (fd >= 0) {
        file->fd = fd;
        examine(attempt, file);
    } else if (*maps->name == '/' && !maps->is_shared && !attempt->remark) {
        attempt->remark = memory_format(
            "%s cannot be opened, so its code has no names; run simprof as root", maps->name);
    }
    return file;
}

/* The unwinder knows a mapping by its address, so one that has not changed is used again. */
static struct code_mapping *mapping_of(struct attempt *attempt, pid_t tid,
                                       const struct process_maps *maps) {
    struct mapped_file *file = file_of(attempt, tid, maps);
    ARRAY_EACH (struct code_mapping *, known, &attempt->known_mappings) {
        const struct perf_mapping *place = &(*known)->place;
        if (place->start == maps->start && place->end == maps->end &&
            place->file_offset == maps->offset && (*known)->file == file)
            return *known;
    }
    struct code_mapping *mapping = memory_allocate(1, sizeof *mapping);
    *mapping = (struct code_mapping){.place = {.start = maps->start,
                                               .end = maps->end,
                                               .file_offset = maps->offset,
                                               .path = file->path},
                                     .file = file};
    if (file->fd >= 0 || survey_is_vdso(mapping))
        unwind_prepare(&attempt->unwinder, &mapping->place);
    ARRAY_PUSH(&attempt->known_mappings, mapping);
    return mapping;
}

static void note_gap(struct attempt *attempt, uint64_t start, uint64_t end) {
    if (end - start > attempt->gap_size) {
        attempt->gap_start = start;
        attempt->gap_size = end - start;
    }
}

/* For a moment, another simprof's runtime is there without its record. Its arena starts with its
 * image, and the rest is only reserved. */
static bool is_rest_of_arena(const struct attempt *attempt, const struct process_maps *maps) {
    const struct code_mapping *image =
        attempt->mappings.count ? ARRAY_LAST(&attempt->mappings) : NULL;
    return image && image->is_writable && image->place.start % ARENA_ALIGNMENT == 0 &&
           image->place.end == maps->start && maps->end - maps->start > 64 * ARENA_ALIGNMENT;
}

bool survey_take(struct attempt *attempt, pid_t tid) {
    struct process_maps maps = process_maps_open(tid);
    int error = errno;
    uint64_t previous_end = 0;
    attempt->mappings.count = attempt->gap_size = 0;
    while (process_maps_next(&maps) && maps.start < USER_SPACE_END) {
        note_gap(attempt, previous_end, maps.start);
        previous_end = maps.end;
        if (strstr(maps.name, "/memfd:" COLLECTOR_RECORD_PREFIX) ||
            is_rest_of_arena(attempt, &maps)) {
            attempt->may_succeed_later = true; /* it may be leaving an earlier attach */
            attempt_fail(attempt, "it already runs under simprof; use simprof control, stat -p or "
                                  "record -p");
        }
        if (!maps.is_executable || attempt->failure)
            continue;
        struct code_mapping *mapping = mapping_of(attempt, tid, &maps);
        mapping->is_writable = maps.is_writable;
        mapping->is_shared = maps.is_shared;
        ARRAY_PUSH(&attempt->mappings, mapping);
    }
    process_maps_close(&maps);
    return previous_end ? !attempt->failure : obstacles_explain_refusal(attempt, tid, error);
}

bool survey_is_vdso(const struct code_mapping *mapping) {
    return !strcmp(mapping->place.path, "[vdso]");
}

const struct code_mapping *survey_find(const struct attempt *attempt, uint64_t address) {
    size_t low = 0, high = attempt->mappings.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct code_mapping *mapping = attempt->mappings.items[middle];
        if (address >= mapping->place.end)
            low = middle + 1;
        else if (address < mapping->place.start)
            high = middle;
        else
            return mapping;
    }
    return NULL;
}

/* These two return where a mapping's contents end, or its own end if that is unknown. */

static uint64_t end_of_vdso(pid_t tid, const struct perf_mapping *place) {
    Elf64_Ehdr header;
    return process_read(tid, &header, place->start, sizeof header) == sizeof header
               ? place->start + header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize
               : place->end;
}

static uint64_t end_of_segment(const struct code_mapping *mapping) {
    const struct perf_mapping *place = &mapping->place;
    uint64_t end = place->end;
    struct elf_file elf;
    GElf_Phdr segment;
    if (elf_file_adopt(&elf, fcntl(mapping->file->fd, F_DUPFD_CLOEXEC, 0)))
        return end;
    for (int i = 0; gelf_getphdr(elf.elf, i, &segment); i++) {
        uint64_t size = segment.p_offset + segment.p_memsz - place->file_offset;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            place->end - place->start - size < (uint64_t)getpagesize())
            end = place->start + size;
    }
    elf_file_close(&elf);
    return end;
}

/* The program and its loader are never unmapped. */
static bool is_permanent(pid_t tid, const struct code_mapping *mapping) {
    char path[32];
    struct stat program;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return mapping->file->fd >= 0 && !mapping->is_shared && !mapping->is_writable &&
           (!strncmp(text_base_name(mapping->place.path), "ld-", strlen("ld-")) ||
            (!stat(path, &program) && program.st_ino == mapping->file->inode));
}

uint64_t survey_find_padding(const struct attempt *attempt, pid_t tid, size_t size) {
    ARRAY_EACH (struct code_mapping *, each, &attempt->mappings) {
        const struct perf_mapping *place = &(*each)->place;
        if (survey_is_vdso(*each) && end_of_vdso(tid, place) + size <= place->end)
            return place->end - size;
    }
    ARRAY_EACH (struct code_mapping *, each, &attempt->mappings) {
        if (is_permanent(tid, *each) && end_of_segment(*each) + size <= (*each)->place.end)
            return (*each)->place.end - size;
    }
    return 0;
}

void survey_free(struct attempt *attempt) {
    unwinder_free(&attempt->unwinder);
    ARRAY_EACH (struct mapped_file *, file, &attempt->files) {
        if ((*file)->fd >= 0)
            close((*file)->fd);
        free((*file)->path);
        free(*file);
    }
    ARRAY_EACH (struct code_mapping *, mapping, &attempt->known_mappings)
        free(*mapping);
    ARRAY_FREE(&attempt->files);
    ARRAY_FREE(&attempt->known_mappings);
    ARRAY_FREE(&attempt->mappings);
}
