/* Inlined functions with known costs: nested, in two hosts, around real calls and in recursion. */
#include <stdlib.h>

#define INLINED static inline __attribute__((always_inline))
#define REAL __attribute__((noinline))

volatile long sink;
volatile int turns = 1000;

REAL void leaf(void) {
    sink++;
}

INLINED void spin(int count) {
    for (int i = 0; i < count; i++)
        sink += i;
}

INLINED void both(int count) {
    spin(count);
    for (int i = 0; i < count; i++)
        leaf();
}

INLINED void apply(void (*volatile function)(void)) {
    function();
    sink++;
}

REAL void inner(void) {
    apply(leaf);
    spin(20 * turns);
}

REAL void outer(void) {
    apply(inner);
}

REAL void pong(int depth);

REAL void heavy(void) {
    spin(10 * turns);
}

INLINED void bounce(int depth) {
    if (depth)
        pong(depth - 1);
    heavy();
    sink++;
}

REAL void ping(int depth) {
    bounce(depth);
}

REAL void pong(int depth) {
    ping(depth);
    sink++;
}

__attribute__((cold)) REAL void rare(void) {
    sink++;
}

INLINED void check(int count) {
    if (count) {
        rare();
        spin(count);
    }
}

int main(void) {
    both(turns);     /* first */
    both(3 * turns); /* second */
    outer();
    ping(3);
    check(turns);
    return EXIT_SUCCESS;
}
