// Three fibers hand over to each other directly. The first argument names the way of switching.
// Each round, `light` does 1 unit of work, `middle` 3 and `heavy` 9. `middle` works at the bottom
// of a recursion, and `heavy` throws across a switch.
//
// fibers WAY [ROUNDS [DEPTH]]
#undef _FORTIFY_SOURCE // it forbids a longjmp to another stack
#include <boost/context/detail/fcontext.hpp>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <string>
#include <ucontext.h>

#define FUNCTION extern "C" __attribute__((noipa))

enum { FIBERS = 3, HOME = FIBERS, ROOM = 1 << 20, UNIT = 2000 };
enum Way { UCONTEXT, LONGJMP, THREADS, BOOST };

static Way way;
static long rounds = 50, depth = 20;
static volatile long sink;
static int running = HOME;
static ucontext_t contexts[FIBERS + 1];
static jmp_buf buffers[FIBERS + 1];
static bool has_started[FIBERS + 1];

namespace boosted = boost::context::detail;
static boosted::fcontext_t boost_contexts[FIBERS + 1];
static int came_from;

FUNCTION void burn(long units) {
    for (long i = 0; i < units * UNIT; i++)
        sink = i;
}

// The longjmp is further down than the setjmp, as in most libraries that work this way.
FUNCTION void enter(int next) {
    if (has_started[next])
        _longjmp(buffers[next], 1);
    setcontext(&contexts[next]);
}

FUNCTION void pass_to(int next) {
    int self = running;
    running = next;
    has_started[self] = true;
    if (way == LONGJMP) {
        if (!_setjmp(buffers[self]))
            enter(next);
    } else if (way == BOOST) {
        came_from = self;
        boosted::fcontext_t other = boosted::jump_fcontext(boost_contexts[next], nullptr).fctx;
        boost_contexts[came_from] = other;
    } else {
        swapcontext(&contexts[self], &contexts[next]);
    }
    sink = 0;
}

FUNCTION void light() {
    for (;;) {
        burn(1);
        pass_to(1);
    }
}

FUNCTION void descend(long levels) {
    if (levels)
        descend(levels - 1);
    for (long i = 0; !levels && i < rounds; i++) {
        burn(3);
        pass_to(2);
    }
    sink = 0;
}

FUNCTION void middle() {
    descend(depth);
    pass_to(HOME);
    sink = 0;
}

FUNCTION void pass_and_throw() {
    pass_to(HOME);
    throw 1;
}

FUNCTION void heavy() {
    for (;;) {
        burn(9);
        try {
            pass_and_throw();
        } catch (int) {
            sink = 0;
        }
    }
}

static void (*const bodies[FIBERS])() = {light, middle, heavy};

FUNCTION void start_boosted(boosted::transfer_t from) {
    boost_contexts[came_from] = from.fctx;
    bodies[running]();
    sink = 0;
}

FUNCTION void *run_round(void *) {
    pass_to(0);
    return nullptr;
}

FUNCTION void drive() {
    for (long i = 0; i < rounds; i++) {
        pthread_t thread;
        if (way != THREADS)
            run_round(nullptr);
        else if (pthread_create(&thread, nullptr, run_round, nullptr) ||
                 pthread_join(thread, nullptr))
            abort();
    }
    pass_to(1); // so that the recursion returns
    sink = 0;
}

int main(int count, char **arguments) {
    static char far_room[FIBERS][ROOM];
    char near_room[FIBERS][ROOM];
    std::string name = arguments[1];
    way = name == "longjmp"   ? LONGJMP
          : name == "threads" ? THREADS
          : name == "boost"   ? BOOST
                              : UCONTEXT;
    rounds = count > 2 ? atol(arguments[2]) : rounds;
    depth = count > 3 ? atol(arguments[3]) : depth;
    for (int i = 0; i < FIBERS; i++) {
        char *room = name == "local" ? near_room[i] : far_room[i];
        if (way == BOOST) {
            boost_contexts[i] = boosted::make_fcontext(room + ROOM, ROOM, start_boosted);
            continue;
        }
        getcontext(&contexts[i]);
        contexts[i].uc_stack.ss_sp = room;
        contexts[i].uc_stack.ss_size = ROOM;
        makecontext(&contexts[i], bodies[i], 0);
    }
    drive();
}
