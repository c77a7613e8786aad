/* The flags that arithmetic sets reach the targets of an indirect jump or call, whether or not the
   registers that they came from are overwritten on the way. Each case is held to the same
   arithmetic without a branch, and goes to more targets than a translator would compare in a row.
 */
#include "tests/guests/check.h"

enum { TARGETS = 12, ROUNDS = 1500, DEFINED_FLAGS = 0x8c5 };

/* A target reads the flags into rax and goes on at rdi, after a jump or a call. */
__asm__(
    ".text\n.balign 16\njump_targets:\n.rept 12\n.balign 16\npushf; pop %rax; jmp *%rdi\n.endr\n"
    ".balign 16\ncall_targets:\n.rept 12\n.balign 16\npushf; pop %rax; ret\n.endr");
extern const char jump_targets[], call_targets[];

struct state {
    uint64_t flags, first, second;
};

#define RUN(code, targets)                                                    \
    ({                                                                        \
        struct state s = {0, first, second};                                  \
        __asm__ volatile("lea -128(%%rsp), %%rsp; lea 1f(%%rip), %%rdi;" code \
                         "; 1: lea 128(%%rsp), %%rsp"                         \
                         : "=&a"(s.flags), "+c"(s.first), "+d"(s.second)      \
                         : "S"((targets) + round % TARGETS * 16)              \
                         : "rdi", "r8", "r10", "r12", "cc", "memory");        \
        s.flags &= DEFINED_FLAGS;                                             \
        s;                                                                    \
    })

#define CASE(code)                                                         \
    {                                                                      \
        struct state plain = RUN(code "; pushf; pop %%rax", jump_targets), \
                     jumped = RUN(code "; jmp *%%rsi", jump_targets),      \
                     called = RUN(code "; call *%%rsi", call_targets);     \
        CHECK(!memcmp(&plain, &jumped, sizeof plain) && code);             \
        CHECK(!memcmp(&plain, &called, sizeof plain) && code);             \
    }

#define FORMS(name)                                                        \
    static void check_##name(uint64_t first, uint64_t second, int round) { \
        CASE("stc;" #name " %%rdx, %%rcx")                                 \
        CASE("stc; %{load%} " #name " %%ecx, %%edx")                       \
        CASE("stc;" #name " %%rcx, %%rcx")                                 \
        CASE("stc;" #name " %%dl, %%ch")                                   \
        CASE("stc;" #name " $-3, %%ecx")                                   \
        CASE("stc;" #name " $0x7fff1234, %%rdx; mov (%%rsp), %%rax")       \
        CASE("stc;" #name " %%rdx, %%rcx; not %%rdx")                      \
        CASE("stc;" #name " %%rdx, %%rcx; not %%cl")                       \
        CASE("stc; mov %%rcx, %%r12;" #name " %%rdx, %%r12")               \
        CASE("stc; mov %%rcx, %%r8;" #name " %%r8, %%rdx")                 \
        CASE("stc; mov %%rcx, %%r10;" #name " %%rdx, %%r10")               \
    }

#define OPERATIONS(X) X(add) X(sub) X(adc) X(sbb) X(and) X(or) X(xor) X(cmp) X(test)
OPERATIONS(FORMS)

int main(void) {
    static const uint64_t values[] = {
        0,         1,          3,          INT32_MAX,         1U << 31,   UINT32_MAX,
        INT64_MAX, 1ULL << 63, UINT64_MAX, 0x123456789abcdef, -0x7fff1234};
    enum { COUNT = sizeof values / sizeof *values };
    for (int round = 0; round < ROUNDS; round++) {
#define CALL(name) check_##name(values[round % COUNT], values[round / COUNT % COUNT], round);
        OPERATIONS(CALL)
    }
    return 0;
}
