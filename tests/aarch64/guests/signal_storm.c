/* A stream of timer signals does not disturb arithmetic that keeps its state in the carry flag, in
   vector registers and in x14 to x18, although the handler overwrites them all. */
#include "tests/guests/check.h"

void churn(uint64_t result[6]);
asm("    .text\n"
    "churn:\n"
    "    mov   x9, x30\n"
    "    mov   x18, #20000\n"
    "    ldr   x17, =0x9e3779b97f4a7c15\n"
    "    movi  v0.2d, #0\n"
    "    dup   v31.2d, x17\n"
    "    adds  x14, xzr, xzr\n"
    "    mov   x15, #1\n"
    "    mov   x16, #2\n"
    "1:  adcs  x14, x14, x17\n"
    "    add   v0.2d, v0.2d, v31.2d\n"
    "    bl    2f\n"
    "    sub   x18, x18, #1\n"
    "    cbnz  x18, 1b\n"
    "    str   q0, [x0]\n"
    "    stp   x14, x15, [x0, #16]\n"
    "    stp   x16, x17, [x0, #32]\n"
    "    ret   x9\n"
    "2:  adcs  x15, x15, x14\n"
    "    eor   x16, x15, x16, ror #7\n"
    "    add   v31.2d, v31.2d, v0.2d\n"
    "    ret\n");

enum { TICKS = 400 };
static volatile int ticks;

static void tick(int sig, siginfo_t *info, void *context) {
    asm volatile("movi v0.2d, #0; movi v31.2d, #0; cmp x0, x0\n"
                 ".irp n, 14, 15, 16, 17, 18; mov x\\n, #0; .endr" ::
                     : "v0", "v31", "x14", "x15", "x16", "x17", "x18", "cc");
    if (++ticks == TICKS)
        tick_every(0);
}

int main(void) {
    uint64_t undisturbed[6], result[6];
    churn(undisturbed);
    on_signal(SIGALRM, tick, 0);
    tick_every(200);
    do {
        churn(result);
        CHECK(memcmp(result, undisturbed, sizeof result) == 0);
    } while (ticks < TICKS);
    return 0;
}
