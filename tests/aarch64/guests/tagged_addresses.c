/* The top byte of a data address is ignored, and stays in the register through write-back. */
#include "tests/guests/check.h"

#include <sys/prctl.h>

static _Alignas(2048) uint64_t cells[1024];

static uint64_t *tagged(void *pointer, uint64_t tag) {
    return (uint64_t *)((uint64_t)pointer | tag << 56);
}

static void check_tag(uint64_t tag) {
    uint64_t *start = tagged(cells, tag), *next = start;
    for (uint64_t i = 0; i < 512; i++)
        asm volatile("stp %1, %2, [%0], 16" : "+r"(next) : "r"(i), "r"(tag) : "memory");
    CHECK(next == start + 1024 && cells[1022] == 511 && cells[1023] == tag);

    uint64_t value;
    asm volatile("ldr %0, [%1, %2]" : "=r"(value) : "r"(cells), "r"(tag << 56 | 32) : "memory");
    CHECK(value == 2);
    asm volatile("1: ldxr %0, [%1]; add %0, %0, 5; stxr w16, %0, [%1]; cbnz w16, 1b"
                 : "=&r"(value)
                 : "r"(start + 4)
                 : "x16", "memory");
    CHECK(cells[4] == 7);
    asm volatile("dc zva, %0" ::"r"(start + 4) : "memory");
    CHECK(cells[4] == 0);
}

int main(void) {
    for (uint64_t tag = 0; tag < 256; tag += 5)
        check_tag(tag);

    /* A program can ask the kernel to accept tags too, in a call that simprof looks into. */
    if (prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0) {
        struct sigaction ignore = {.sa_handler = SIG_IGN}, old;
        CHECK(syscall(SYS_rt_sigaction, SIGUSR1, tagged(&ignore, 0x2a), NULL, 8) == 0);
        CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == SIG_IGN);
    }
    return 0;
}
