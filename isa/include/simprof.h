/* Marks the parts of a program that simprof should measure. For C and C++, with gcc or clang.
 *
 *     SIMPROF_REGION_BEGIN("parse");
 *     parse(input);
 *     SIMPROF_REGION_END("parse");
 *
 * There is nothing to link. Outside simprof each macro costs a few instructions and does nothing.
 * The switches and dumps are callgrind's requests, so they work under Valgrind too. Defining
 * SIMPROF_DISABLE removes them all. */
#ifndef SIMPROF_H
#define SIMPROF_H

static __inline__ __attribute__((always_inline)) unsigned long simprof_request(unsigned long code,
                                                                               const char *text) {
    unsigned long answer = 0;
#if (defined(__x86_64__) || defined(__aarch64__)) && !defined(SIMPROF_DISABLE)
    unsigned long words[6] = {0};
    words[0] = code;
    words[1] = (unsigned long)text;
#ifdef __x86_64__
    __asm__ volatile(".byte 0x48, 0xc1, 0xc7, 3, 0x48, 0xc1, 0xc7, 13\n"
                     ".byte 0x48, 0xc1, 0xc7, 61, 0x48, 0xc1, 0xc7, 51\n"
                     ".byte 0x48, 0x87, 0xdb"
                     : "+d"(answer)
                     : "a"(words)
                     : "cc", "memory");
#else
    __asm__ volatile("mov x3, xzr\n mov x4, %1\n"
                     "ror x12, x12, #3\n ror x12, x12, #13\n"
                     "ror x12, x12, #51\n ror x12, x12, #61\n"
                     "orr x10, x10, x10\n"
                     "mov %0, x3"
                     : "=r"(answer)
                     : "r"(words)
                     : "x3", "x4", "cc", "memory");
#endif
#else
    (void)code;
    (void)text;
#endif
    return answer;
}

#define SIMPROF_IS_RUNNING() (simprof_request(0x53500002, 0) != 0)

/* A region ends in the thread that began it. Regions may nest, overlap and repeat. */
#define SIMPROF_REGION_BEGIN(name) ((void)simprof_request(0x53500000, name))
#define SIMPROF_REGION_END(name) ((void)simprof_request(0x53500001, name))

/* Writes the process's costs since the last dump to a file of their own, or discards them. */
#define SIMPROF_DUMP(label) ((void)simprof_request(0x43540003, label))
#define SIMPROF_ZERO() ((void)simprof_request(0x43540001, 0))

/* Turns this thread's collection off if it is on, and on if it is off. */
#define SIMPROF_TOGGLE_COLLECT() ((void)simprof_request(0x43540002, 0))

/* Switches instrumentation for the whole process. */
#define SIMPROF_START() ((void)simprof_request(0x43540004, 0))
#define SIMPROF_STOP() ((void)simprof_request(0x43540005, 0))

#endif
