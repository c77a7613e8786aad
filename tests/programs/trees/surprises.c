/* usage: surprises CASE ROUNDS [ROOM]
 * Runs a loop of small calls until simprof has made trees of it, and then does what those trees
 * did not expect. The case "routes" only prints how many routes and inlined calls there are. With
 * ROOM, it first uses up all but so many entries of the table of routes. */
#include "reports/record/record.h"
#include "tests/guests/check.h"

#include <setjmp.h>

#define FUNCTION __attribute__((noinline, noipa))

enum { SURPRISED_ROUNDS = 20000, ROUNDS_PER_SURPRISE = 97 };

static volatile long ordinary, *volatile cell = &ordinary, *volatile progress = &ordinary, handled;
static void (*volatile surprise)(void);
static jmp_buf escape;

static FUNCTION long inner(long x) {
    if (surprise)
        surprise();
    return x + *cell;
}

static FUNCTION long odd(long x) {
    return 3 * x + 1;
}

static FUNCTION long other(long x) {
    return x ^ 5;
}

static long (*volatile chosen)(long) = odd;

static FUNCTION long outer(long x) {
    long sum = inner(x);
    return (x & 1 ? chosen(sum) : sum / 2) + 7;
}

static FUNCTION long rounds(long count) {
    long sum = 0;
    for (long i = 0; i < count; i++) {
        sum += outer(i);
        ++*progress;
    }
    return sum;
}

static struct record *find_record(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    char line[4400];
    struct record *record = NULL;
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uint64_t start = strtoul(line, &rest, 16), size = strtoul(rest + 1, &rest, 16) - start;
        if (!strncmp(rest, " rw-s", 5) && size - sizeof *record < 1 << 16)
            record = (struct record *)start;
    }
    fclose(maps);
    CHECK(record);
    return record;
}

static void report_routes(void) {
    const struct record *record = find_record();
    unsigned calls = 0;
    for (uint32_t i = 1; i < record->header.route_count; i++)
        calls += record->routes[i].first_cost != 0;
    dprintf(1, "%u routes, %u calls\n", record->header.route_count, calls);
}

static void surprise_often(void (*prepare)(void)) {
    for (long done = 0; done < SURPRISED_ROUNDS; done += ROUNDS_PER_SURPRISE) {
        if (!setjmp(escape)) {
            prepare();
            rounds(ROUNDS_PER_SURPRISE);
        }
    }
}

/* Runs the hot loop while both of its inlined functions are open. */
static void recurse(void) {
    surprise = NULL;
    rounds(50);
}

static void prepare_recursion(void) {
    surprise = recurse;
}

static void jump_out(void) {
    longjmp(escape, 1);
}

static void prepare_jump(void) {
    surprise = jump_out;
}

static void change_target(void) {
    static long (*const targets[])(long) = {other, odd, inner, labs};
    static unsigned next;
    chosen = targets[next++ % 4];
}

static void protect_cell(void) {
    CHECK(mprotect((void *)cell, PAGE, PROT_NONE) == 0);
}

static void on_fault(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    CHECK(mprotect((void *)cell, PAGE, PROT_READ) == 0);
    rounds(5);
}

static void on_tick(int number, siginfo_t *info, void *context) {
    (void)number, (void)info, (void)context;
    handled += rounds(3) != 0;
}

static void die(void) {
    syscall(SYS_kill, getpid(), SIGKILL);
}

static void *run_thread(void *unused) {
    rounds(SURPRISED_ROUNDS);
    return unused;
}

static void run_threads(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, run_thread, NULL) == 0);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static void run_child(void) {
    pid_t child = fork();
    rounds(SURPRISED_ROUNDS);
    if (!child)
        _exit(0);
    CHECK(wait_status(child) == 0);
}

/* Keeps its count of rounds in the file "progress". */
static void spin(void) {
    int fd = open("progress", O_RDWR | O_CREAT, 0600);
    CHECK(fd >= 0 && ftruncate(fd, PAGE) == 0);
    progress = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(progress != MAP_FAILED);
    *progress = ordinary;
    dprintf(1, "spinning\n");
    rounds(INT64_MAX);
}

int main(int argc, char **argv) {
    CHECK(argc == 3 || argc == 4);
    if (argc == 4)
        find_record()->header.route_count = RECORD_MAX_ROUTES - strtoul(argv[3], NULL, 10);
    const char *name = argv[1];
    cell = (long *)map_pages(1, PROT_READ);
    if (!strcmp(name, "faults"))
        on_signal(SIGSEGV, on_fault, 0);
    rounds(strtol(argv[2], NULL, 10));

    if (!strcmp(name, "routes")) {
        report_routes();
    } else if (!strcmp(name, "recursion")) {
        surprise_often(prepare_recursion);
    } else if (!strcmp(name, "longjmp")) {
        surprise_often(prepare_jump);
    } else if (!strcmp(name, "targets")) {
        surprise_often(change_target);
    } else if (!strcmp(name, "faults") || !strcmp(name, "crash")) {
        surprise_often(protect_cell);
    } else if (!strcmp(name, "signals")) {
        on_signal(SIGALRM, on_tick, 0);
        tick_every(50);
        rounds(10 * SURPRISED_ROUNDS);
        tick_every(0);
        CHECK(handled > 0);
    } else if (!strcmp(name, "kill")) {
        surprise = die;
        rounds(1);
    } else if (!strcmp(name, "threads")) {
        run_threads();
    } else if (!strcmp(name, "fork")) {
        run_child();
    } else {
        CHECK(!strcmp(name, "spin"));
        spin();
    }
    return 0;
}
