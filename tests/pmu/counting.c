/* Counts with perf_event_open, and checks the values against loops of known length. */
#include "tests/pmu/pmu.h"

#include <sys/prctl.h>

#include <poll.h>

enum { MILLION = 1000000 };

/* Between the two system calls lie the loop, three moves and the second call itself. */
static void exact(void) {
    int fd = open_event(ATTR(INSTRUCTIONS, .disabled = 1), 0, -1, -1);
#ifdef __x86_64__
    uint64_t rounds = MILLION, number = SYS_ioctl, command = PERF_EVENT_IOC_ENABLE;
    __asm__ volatile("syscall\n"
                     "1: dec %0; jnz 1b\n"
                     "mov %4, %%eax; mov %5, %%esi; xor %%edx, %%edx; syscall"
                     : "+r"(rounds), "+a"(number), "+S"(command)
                     : "D"(fd), "i"(SYS_ioctl), "i"(PERF_EVENT_IOC_DISABLE)
                     : "rcx", "rdx", "r11", "memory", "cc");
#else
    uint64_t rounds = MILLION;
    __asm__ volatile("mov x0, %1; mov x1, %3; mov x2, #0; mov x8, %2; svc #0\n" COUNT_DOWN
                     "mov x0, %1; mov x1, %4; mov x8, %2; svc #0"
                     : "+&r"(rounds)
                     : "r"((long)fd), "i"(SYS_ioctl), "i"(PERF_EVENT_IOC_ENABLE),
                       "i"(PERF_EVENT_IOC_DISABLE)
                     : "x0", "x1", "x2", "x8", "memory", "cc");
#endif
    spin(1000);
    CHECK(value_of(fd) == 2 * MILLION + 4);
    CHECK(ioctl(fd, PERF_EVENT_IOC_RESET, 0) == 0 && value_of(fd) == 0);
}

static void group(void) {
    uint64_t format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED |
                      PERF_FORMAT_TOTAL_TIME_RUNNING;
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_TASK_CLOCK};
    int fds[4];
    fds[0] = open_event(ATTR(CPU_CYCLES, .disabled = 1, .read_format = format), 0, -1, -1);
    fds[1] = open_event(ATTR(INSTRUCTIONS), 0, -1, fds[0]);
    fds[2] = open_event(ATTR(BRANCH_INSTRUCTIONS), 0, -1, fds[0]);
    fds[3] = open_event(&clock, 0, -1, fds[0]);
    spin(MILLION);
    CHECK(ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0) == 0);
    spin(MILLION);
    CHECK(ioctl(fds[0], PERF_EVENT_IOC_DISABLE, 0) == 0);
    spin(MILLION);

    struct {
        uint64_t count, enabled, running;
        struct {
            uint64_t value, id;
        } events[4];
    } reading;
    CHECK(read(fds[0], &reading, sizeof reading - 1) == -1 && errno == ENOSPC);
    CHECK(read(fds[0], &reading, sizeof reading) == sizeof reading);
    CHECK(reading.count == 4 && reading.enabled > 0 && reading.running == reading.enabled);
    CHECK(reading.events[0].value > MILLION / 4 && reading.events[3].value > 0);
    CHECK(is_about(reading.events[1].value, 2 * MILLION));
    CHECK(is_about(reading.events[2].value, MILLION));
    for (int i = 0; i < 4; i++) {
        uint64_t id;
        CHECK(ioctl(fds[i], PERF_EVENT_IOC_ID, &id) == 0 && id == reading.events[i].id);
        CHECK(i == 0 || id != reading.events[i - 1].id);
    }
    CHECK(ioctl(fds[0], PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP) == 0 && value_of(fds[1]) == 0);
    close(fds[2]);
    CHECK(read(fds[0], &reading, sizeof reading) > 0 && reading.count == 3);
}

static void *spin_thread(void *gate) {
    char byte;
    CHECK(!gate || read(*(int *)gate, &byte, 1) == 1);
    spin(MILLION);
    return NULL;
}

static void inherit(void) {
    int gate[2];
    pthread_t earlier, later;
    CHECK(pipe(gate) == 0 && pthread_create(&earlier, NULL, spin_thread, gate) == 0);
    int all = open_event(ATTR(INSTRUCTIONS, .inherit = 1), 0, -1, -1);
    int branches = open_event(ATTR(BRANCH_INSTRUCTIONS, .inherit = 1), 0, -1, -1);
    int own = open_event(ATTR(INSTRUCTIONS), 0, -1, -1);
    CHECK(write(gate[1], "", 1) == 1 && pthread_join(earlier, NULL) == 0);
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&later, NULL, spin_thread, NULL) == 0 && !pthread_join(later, NULL));
    pid_t child = fork();
    if (child == 0) {
        spin(MILLION);
        _exit(0);
    }
    CHECK(wait_status(child) == 0);
    CHECK(is_about(value_of(all), 6 * MILLION));
    CHECK(is_about(value_of(branches), 3 * MILLION));
    CHECK(is_about(value_of(own), 0));
}

static void *tell_and_spin(void *pipes) {
    pid_t tid = gettid();
    CHECK(write(((int *)pipes)[3], &tid, sizeof tid) == sizeof tid);
    return spin_thread(pipes);
}

static void other_thread(void) {
    int pipes[4];
    pthread_t thread;
    pid_t tid;
    CHECK(!pipe(pipes) && !pipe(pipes + 2) && !pthread_create(&thread, NULL, tell_and_spin, pipes));
    CHECK(read(pipes[2], &tid, sizeof tid) == sizeof tid);
    int fd = open_event(ATTR(INSTRUCTIONS), tid, -1, -1);
    spin(MILLION);
    CHECK(write(pipes[1], "", 1) == 1 && pthread_join(thread, NULL) == 0);
    CHECK(is_about(value_of(fd), 2 * MILLION));
    struct pollfd ended = {fd, POLLIN, 0};
    CHECK(poll(&ended, 1, 30000) == 1 && ended.revents == POLLHUP);
}

static void just_spin(void) {
    spin(100 * MILLION);
}

static void enable_on_exec(void) {
    int gate[2];
    CHECK(pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0) {
        spin_thread(gate);
        spin(100 * MILLION);
        execl("/proc/self/exe", "counting", "spin", NULL);
    }
    int fd = open_event(ATTR(INSTRUCTIONS, .disabled = 1, .enable_on_exec = 1), child, -1, -1);
    CHECK(write(gate[1], "", 1) == 1 && wait_status(child) == 0);
    CHECK(value_of(fd) / MILLION == 200);
}

static void read_inherited(void) {
    CHECK(value_of(50) > 2 * MILLION);
}

static void descriptors(void) {
    int lowest = dup(0);
    close(lowest);
    int fd = open_event(ATTR(INSTRUCTIONS), 0, -1, -1);
    CHECK(fd == lowest && fcntl(fd, F_GETFD) == 0 && dup2(fd, 50) == 50 && close(fd) == 0);
    fd = (int)syscall(SYS_perf_event_open, ATTR(INSTRUCTIONS), 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    spin(MILLION);
    execl("/proc/self/exe", "counting", "read-inherited", NULL);
    CHECK(!"exec");
}

static void mapped_page(void) {
    int fd = open_event(ATTR(INSTRUCTIONS), 0, -1, -1);
    CHECK(mmap(NULL, 4 * PAGE, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED && errno == EINVAL);
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0) == MAP_FAILED && errno == EINVAL);
    struct perf_event_mmap_page *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    CHECK(page != MAP_FAILED && page->cap_bit0_is_deprecated);
    CHECK(!page->cap_user_rdpmc && page->index == 0);
}

#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

static void errors(void) {
    struct {
        struct perf_event_attr attr;
        char more[512];
    } longer = {*ATTR(INSTRUCTIONS), {0}};
    longer.attr.size = sizeof longer;
    int fd = open_event(&longer.attr, 0, -1, -1);
    CHECK(fd >= 0);
    longer.more[500] = 1;
    FAILS(open_event(&longer.attr, 0, -1, -1), E2BIG);
    FAILS(open_event((void *)8, 0, -1, -1), EFAULT);
    FAILS(open_event(ATTR(BUS_CYCLES), 0, -1, -1), ENOENT);
    FAILS(open_event(ATTR(INSTRUCTIONS, .read_format = 1 << 20), 0, -1, -1), EINVAL);
    FAILS(open_event(ATTR(INSTRUCTIONS), 0, 1 << 20, -1), EINVAL);
    FAILS(open_event(ATTR(INSTRUCTIONS), 0, -1, 999), EBADF);
    FAILS(open_event(ATTR(INSTRUCTIONS, .pinned = 1), 0, -1, fd), EINVAL);
    FAILS(
        open_event(ATTR(INSTRUCTIONS, .sample_period = 1, .sample_type = PERF_SAMPLE_BRANCH_STACK),
                   0, -1, -1),
        EOPNOTSUPP);
    FAILS(syscall(SYS_perf_event_open, ATTR(INSTRUCTIONS), 0, -1, -1, 1 << 20), EINVAL);
    FAILS(syscall(SYS_read, fd, 8, 8), EFAULT);
    FAILS(write(fd, "x", 1), EINVAL);
    FAILS(ioctl(fd, _IO('$', 99), 0), ENOTTY);
    FAILS(ioctl(fd, PERF_EVENT_IOC_REFRESH, 1), EINVAL);
    CHECK(value_of(fd) > 0);
}

static void *disable_own_counters(void *unused) {
    CHECK(prctl(PR_TASK_PERF_EVENTS_DISABLE) == 0);
    return unused;
}

/* prctl switches the counters that the calling thread has opened, and no others. */
static void switched_by_prctl(void) {
    pthread_t other;
    int fd = open_event(ATTR(INSTRUCTIONS, .disabled = 1), 0, -1, -1);
    spin(1000000);
    CHECK(prctl(PR_TASK_PERF_EVENTS_ENABLE) == 0);
    CHECK(!pthread_create(&other, NULL, disable_own_counters, NULL) && !pthread_join(other, NULL));
    spin(1000000);
    disable_own_counters(NULL);
    spin(1000000);
    CHECK(is_about(value_of(fd), 2000000));
}

/* Prints whether the kernel, and not the simulator, has answered for each event. */
static void who_answers(void) {
    struct perf_event_attr faults = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS, .exclude_kernel = 1};
    int fds[] = {open_event(ATTR(INSTRUCTIONS, .exclude_kernel = 1), 0, -1, -1),
                 open_event(&faults, 0, -1, -1)};
    for (int i = 0; i < 2; i++) {
        char path[32], target[64] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fds[i]);
        puts(readlink(path, target, sizeof target - 1) < 0 ? "nobody"
             : strstr(target, "perf_event")                ? "kernel"
                                                           : "simulator");
    }
    memset(map_pages(100, PROT_READ | PROT_WRITE), 1, 100 * PAGE);
    CHECK(fds[1] < 0 || value_of(fds[1]) >= 100);
}

int main(int argc, char **argv) {
    static const struct named_check checks[] = {{"exact", exact},
                                                {"group", group},
                                                {"inherit", inherit},
                                                {"other-thread", other_thread},
                                                {"spin", just_spin},
                                                {"enable-on-exec", enable_on_exec},
                                                {"read-inherited", read_inherited},
                                                {"descriptors", descriptors},
                                                {"mapped-page", mapped_page},
                                                {"errors", errors},
                                                {"prctl", switched_by_prctl},
                                                {"who-answers", who_answers},
                                                {NULL, NULL}};
    return run_named(checks, argv[argc - 1]);
}
