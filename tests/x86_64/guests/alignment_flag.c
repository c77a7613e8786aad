/* A JVM sets the alignment check flag in generated code, to tell a 486 from a 386. Only the
 * program's own misaligned accesses may fault then. */
#include "tests/guests/check.h"

enum { ALIGNMENT_FLAG = 0x40000 };

static volatile int faults;

static void on_fault(int number, siginfo_t *info, void *context) {
    faults += number == SIGBUS && info->si_code == BUS_ADRALN;
    REGISTERS(context)[REG_EFL] &= ~ALIGNMENT_FLAG;
}

int main(void) {
    static const unsigned char code[] = {
        0x9c, 0x81, 0x0c, 0x24, 0,    0,    4,    0,    0x9d, /* pushf; or dword [rsp], 0x40000;
                                                                 popf */
        0xeb, 0x00,                                           /* jmp to the next block */
        0x8b, 0x07, 0x90, 0x90, 0x90, 0x90, 0x90,             /* mov eax, [rdi] */
        0x9c, 0x81, 0x24, 0x24, 0xff, 0xff, 0xfb, 0xff, 0x9d, 0xc3}; /* clear it; ret */
    unsigned char *page = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(page + 1, code, sizeof code);
    memset(page + 64, 7, 8);
    int (*load)(const void *) = (int (*)(const void *))(page + 1);
    on_signal(SIGBUS, on_fault, 0);
    CHECK(load(page + 64) == 0x07070707 && faults == 0);
    CHECK(load(page + 65) == 0x07070707);
    REQUIRE(faults == 1); /* emulators ignore the flag */
    return 0;
}
