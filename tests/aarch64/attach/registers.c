/* A process to attach to. Two threads keep known values in their general and vector registers and
 * in the flags: one while it spins, and one across a sleep. It answers each line on stdin with "ok"
 * once both have come round again, and a wrong value ends it with SIGILL. */
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static const struct timespec pause_length = {0, 3000000};
static volatile long rounds[2];

/* Takes the length of the sleep or NULL, and the count of rounds. A sleep that fails is wrong too.
 */
_Noreturn void go_round(const struct timespec *length, volatile long *count);
#define KEPT "2,3,4,5,6,7,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"
__asm__("    .text\n"
        "go_round:\n"
        "    stp  x0, x1, [sp, #-16]!\n"
        "    .irp n, " KEPT "\n"
        "    mov  x\\n, #100 + \\n\n"
        "    dup  v\\n\\().2d, x\\n\n"
        "    .endr\n"
        "1:  mov  x0, #0x90000000\n"
        "    msr  nzcv, x0\n"
        "    ldr  x0, [sp]\n"
        "    cbz  x0, 2f\n"
        "    mov  x1, #0\n"
        "    mov  x8, #101       // nanosleep\n"
        "    svc  #0\n"
        "    cbnz x0, 9f\n"
        "2:  mov  x8, #500\n"
        "3:  sub  x8, x8, #1\n"
        "    cbnz x8, 3b\n"
        "    mrs  x0, nzcv\n"
        "    mov  x1, #0x90000000\n"
        "    cmp  x0, x1\n"
        "    b.ne 9f\n"
        "    .irp n, " KEPT "\n"
        "    mov  x0, v\\n\\().d[1]\n"
        "    cmp  x\\n, #100 + \\n\n"
        "    ccmp x0, x\\n, #0, eq\n"
        "    b.ne 9f\n"
        "    .endr\n"
        "    ldr  x1, [sp, #8]\n"
        "    ldr  x0, [x1]\n"
        "    add  x0, x0, #1\n"
        "    str  x0, [x1]\n"
        "    b    1b\n"
        "9:  udf  #0\n");

static void *start(void *length) {
    go_round(length, &rounds[length != NULL]);
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, start, NULL);
    pthread_create(&thread, NULL, start, (void *)&pause_length);
    do {
        for (int i = 0; i < 2; i++)
            for (long seen = rounds[i]; rounds[i] < seen + 2;)
                usleep(500);
        puts("ok");
        fflush(stdout);
    } while (getchar() != EOF);
    return 0;
}
