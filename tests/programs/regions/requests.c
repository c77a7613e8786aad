/* Makes the requests that its arguments name, and does an exactly known amount of work for each
 * number among them. */
#include "isa/include/simprof.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

/* work(n) is 2n + 1 instructions; wrapper and by_tail_call add 2 (3 on AArch64) and 1. */
void work(long steps), wrapper(long steps), by_tail_call(long steps);
#ifdef __x86_64__
#define WORK "1: dec %rdi\n jnz 1b\n ret\n"
#define WRAPPER "call work\n ret\n"
#define JUMP "jmp"
#else
#define WORK "1: subs x0, x0, #1\n b.ne 1b\n ret\n"
#define WRAPPER "mov x9, x30\n bl work\n ret x9\n"
#define JUMP "b"
#endif
__asm__(".text\n"
        ".globl work, wrapper, by_tail_call\n"
        ".type work, @function\n"
        "work: " WORK ".size work, . - work\n"
        ".type wrapper, @function\n"
        "wrapper: " WRAPPER ".size wrapper, . - wrapper\n"
        ".type by_tail_call, @function\n"
        "by_tail_call: " JUMP " wrapper\n"
        ".size by_tail_call, . - by_tail_call\n");

static jmp_buf escape;
static volatile long depth_reached;
static volatile char buffer[16 << 10];

__attribute__((noinline)) void escapes(void) {
    work(10);
    longjmp(escape, 1);
}

__attribute__((noinline)) void recurses(long depth) {
    work(10);
    if (depth)
        recurses(depth - 1);
    depth_reached = depth;
}

__attribute__((noinline)) void reads_buffer(void) {
    for (size_t i = 0; i < sizeof buffer; i += 64)
        depth_reached += buffer[i];
}

__attribute__((noinline)) void spins(void) {
    puts("spinning");
    fflush(stdout);
    for (;;)
        work(1000);
}

static void *in_thread(void *unused) {
    work(7);
    wrapper(1000);
    return unused;
}

static void make_request(const char *word) {
    if (!strcmp(word, "start"))
        CALLGRIND_START_INSTRUMENTATION;
    else if (!strcmp(word, "stop"))
        CALLGRIND_STOP_INSTRUMENTATION;
    else if (!strcmp(word, "toggle"))
        CALLGRIND_TOGGLE_COLLECT;
    else if (!strcmp(word, "zero"))
        CALLGRIND_ZERO_STATS;
    else if (!strcmp(word, "dump"))
        CALLGRIND_DUMP_STATS;
    else if (!strncmp(word, "dump=", 5))
        CALLGRIND_DUMP_STATS_AT(word + 5);
    else if (!strcmp(word, "bad-label"))
        CALLGRIND_DUMP_STATS_AT(8);
    else if (!strcmp(word, "cachegrind-start") || !strcmp(word, "cachegrind-stop"))
        simprof_request(0x43470000 + !strcmp(word, "cachegrind-stop"), NULL);
    else if (!strncmp(word, "begin=", 6))
        SIMPROF_REGION_BEGIN(word + 6);
    else if (!strncmp(word, "end=", 4))
        SIMPROF_REGION_END(word + 4);
    else if (!strcmp(word, "ask"))
        printf("%u %d %lu\n", RUNNING_ON_VALGRIND, SIMPROF_IS_RUNNING(),
               (unsigned long)VALGRIND_DO_CLIENT_REQUEST_EXPR(42, 0x58580000, 0, 0, 0, 0, 0));
    else
        work(strtol(word, NULL, 10));
}

static void obey(const char *word) {
    pthread_t thread;
    if (!strcmp(word, "wrapper")) {
        wrapper(100);
    } else if (!strcmp(word, "tail")) {
        by_tail_call(100);
    } else if (!strcmp(word, "recurse")) {
        recurses(4);
    } else if (!strcmp(word, "escape")) {
        if (!setjmp(escape))
            escapes();
    } else if (!strcmp(word, "read")) {
        reads_buffer();
    } else if (!strcmp(word, "thread")) {
        pthread_create(&thread, NULL, in_thread, NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(word, "fork")) { /* both go on, the child first */
        if (fork())
            wait(NULL);
    } else if (!strcmp(word, "spin")) {
        spins();
    } else if (!strcmp(word, "pid")) {
        printf("%d\n", getpid());
    } else if (!strcmp(word, "exit-thread")) {
        syscall(SYS_exit, 3);
    } else if (!strcmp(word, "abort")) {
        abort();
    } else {
        make_request(word);
    }
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        obey(argv[i]);
    return 0;
}
