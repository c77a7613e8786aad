/* The recorded program. It needs no C library, so that it is small. */
static volatile long sink;

__attribute__((noipa)) static void leaf(int steps) {
    for (int i = 0; i < steps; i++)
        sink += i;
}

__attribute__((noipa)) static void branch(void) {
    leaf(3000);
    sink++;
}

__attribute__((noipa)) void walk(void) {
    for (int i = 0; i < 10; i++) {
        branch();
        leaf(1000);
    }
    __asm__ volatile("syscall" : : "a"(60), "D"(0)); /* exit(0) */
}
