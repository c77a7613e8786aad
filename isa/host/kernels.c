/* Wraps the code in kernel_code.S into an ELF executable; see isa/host/kernels.h. */
#include "isa/host/kernels.h"

#include "isa/host/unwinding.h"

#include <assert.h>
#include <elf.h>
#include <string.h>
#include <unistd.h>

enum { CODE_ADDRESS = 0x400000, DATA_ADDRESS = 0x10000000 };

extern const unsigned char kernel_code[], kernel_code_end[], kernel_code_function[],
    kernel_code_loop[], kernel_code_multiply[], kernel_code_coin_toss[], kernel_code_scatter[],
    kernel_code_pages[], kernel_code_flush[];

struct headers {
    _Alignas(64) Elf64_Ehdr file;
    Elf64_Phdr segments[2];
};

static uint64_t offset_of(const unsigned char *label) {
    return sizeof(struct headers) + ((uintptr_t)label - (uintptr_t)kernel_code);
}

void host_kernel_build(enum host_kernel kernel, uint64_t rounds, struct kernel_image *image) {
    static const unsigned char *const entries[] = {
        [KERNEL_LOOP] = kernel_code_loop,           [KERNEL_MULTIPLY] = kernel_code_multiply,
        [KERNEL_COIN_TOSS] = kernel_code_coin_toss, [KERNEL_SCATTER] = kernel_code_scatter,
        [KERNEL_PAGES] = kernel_code_pages,         [KERNEL_FLUSH] = kernel_code_flush,
    };
    image->size = offset_of(kernel_code_end);
    image->function_offset = offset_of(kernel_code_function);
    image->function_address = CODE_ADDRESS + image->function_offset;
    assert(image->size <= sizeof image->bytes);
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), parameters[] = {rounds, page};
    struct headers headers = {
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_type = ET_EXEC,
                 .e_machine = UNWIND_MACHINE.elf_machine,
                 .e_version = EV_CURRENT,
                 .e_entry = CODE_ADDRESS + offset_of(entries[kernel]),
                 .e_phoff = offsetof(struct headers, segments),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 2},
        .segments = {{.p_type = PT_LOAD,
                      .p_flags = PF_R | PF_X,
                      .p_vaddr = CODE_ADDRESS,
                      .p_filesz = image->size,
                      .p_memsz = image->size,
                      .p_align = page},
                     {.p_type = PT_LOAD,
                      .p_flags = PF_R | PF_W,
                      .p_vaddr = DATA_ADDRESS,
                      .p_memsz = KERNEL_PAGE_COUNT * page,
                      .p_align = page}},
    };
    memcpy(image->bytes, &headers, sizeof headers);
    memcpy(image->bytes + sizeof headers, kernel_code, image->size - sizeof headers);
    memcpy(image->bytes + sizeof headers, parameters, sizeof parameters);
}
