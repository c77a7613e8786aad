/* Code in pages that are guarded by branch target identification runs, through each kind of landing
   pad. simprof does not enforce the guard, so no branch here misses a pad. */
#include "tests/guests/check.h"

#include <sys/auxv.h>

extern __attribute__((visibility("hidden"))) const char pads[], pads_end[];
asm(".text;"
    "pads:  hint 34;" /* bti c */
    "       mov x9, x30; adr x1, 1f; br x1;"
    "1:     hint 36;" /* bti j */
    "       adr x16, 2f; adr x30, 3f; br x16;"
    "2:     hint 25; add x0, x0, 1; hint 29; ret;" /* paciasp is a pad too */
    "3:     adr x17, 4f; blr x17; add x0, x0, 100; ret x9;"
    "4:     hint 38; add x0, x0, 10; ret;" /* bti jc */
    "pads_end:");

static volatile int ticks;

static void on_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    ticks++;
}

int main(void) {
    size_t page = (size_t)getpagesize();
    char *code = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, pads, (size_t)(pads_end - pads));
    __builtin___clear_cache(code, code + page);
    int guard = getauxval(AT_HWCAP2) & HWCAP2_BTI ? PROT_BTI : 0;
    CHECK(mprotect(code, page, PROT_READ | PROT_EXEC | guard) == 0);
    on_signal(SIGALRM, on_tick, 0);
    tick_every(1000);
    for (long i = 0; i < 5000 || ticks < 5; i++)
        CHECK(((long (*)(long))code)(i) == i + 111);
    return 0;
}
