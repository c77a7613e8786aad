/* The main thread waits while another thread or a child computes, and is then woken in the way that
 * the argument names. Natively, await_work lasts as long as work does. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *way;
static int ends[2]; /* the waiter's, and the worker's */
static sem_t *semaphore;
static pthread_t thread;
static pid_t child;
static char buffer[1 << 18]; /* more than a pipe holds */

static bool is(const char *name) {
    return !strcmp(way, name);
}

static void require(bool condition) {
    if (!condition) {
        perror(way);
        exit(1);
    }
}

__attribute__((noinline)) static void work(void) {
    static volatile unsigned long state = 1;
    for (int i = 0; i < 36000000; i++)
        state = state * 3 + 1;
}

static void *work_and_wake(void *unused) {
    work();
    if (is("futex") || is("shared-futex"))
        sem_post(semaphore);
    else if (is("sigwait") || is("handler"))
        kill(getppid(), SIGUSR1);
    else if (is("flock"))
        flock(ends[1], LOCK_UN);
    else if (is("close"))
        close(ends[1]);
    else if (is("full-pipe"))
        for (size_t left = sizeof buffer; left;)
            left -= (size_t)read(ends[1], buffer, left);
    else if (ends[1] && !is("exit"))
        require(write(ends[1], "message\n", 8) == 8);
    return unused;
}

static void connect_ends(struct sockaddr *address, socklen_t size) {
    int listener = socket(address->sa_family, SOCK_STREAM, 0);
    require(listener >= 0 && !bind(listener, address, size) && !listen(listener, 1) &&
            !getsockname(listener, address, &size));
    ends[1] = socket(address->sa_family, SOCK_STREAM, 0);
    require(ends[1] >= 0 && !connect(ends[1], address, size));
    ends[0] = accept(listener, NULL, NULL);
}

static void open_ends(void) {
    if (is("tcp")) {
        struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        connect_ends((struct sockaddr *)&address, sizeof address);
    } else if (is("unix")) {
        struct sockaddr_un address = {AF_UNIX, "socket"};
        connect_ends((struct sockaddr *)&address, sizeof address);
    } else if (is("socketpair")) {
        require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    } else if (is("eventfd")) {
        ends[0] = ends[1] = eventfd(0, 0);
    } else if (is("terminal")) {
        require(!openpty(&ends[0], &ends[1], NULL, NULL, NULL));
    } else if (is("flock")) {
        ends[0] = open("lock", O_CREAT | O_RDWR, 0600);
        ends[1] = open("lock", O_RDWR);
        require(ends[1] >= 0 && !flock(ends[1], LOCK_EX));
    } else if (is("full-pipe")) {
        int reversed[2];
        require(!pipe(reversed));
        ends[0] = reversed[1];
        ends[1] = reversed[0];
    } else {
        require(!pipe(ends));
    }
}

static void await_readable(void) {
    if (is("poll")) {
        poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1);
    } else if (is("select")) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(ends[0], &set);
        select(ends[0] + 1, &set, NULL, NULL, NULL);
    } else if (is("epoll")) {
        struct epoll_event event = {EPOLLIN, {.ptr = buffer}};
        int epoll = epoll_create1(0);
        epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
        epoll_wait(epoll, &event, 1, -1);
    } else {
        require(read(ends[0], buffer, 8) >= 0);
    }
}

__attribute__((noinline)) static void await_work(const sigset_t *signals) {
    sigset_t none;
    sigemptyset(&none);
    if (is("join"))
        pthread_join(thread, NULL);
    else if (is("futex") || is("shared-futex"))
        sem_wait(semaphore);
    else if (is("waitpid"))
        waitpid(child, NULL, 0);
    else if (is("waitid"))
        waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT);
    else if (is("sigwait"))
        sigwait(signals, &(int){0});
    else if (is("handler"))
        sigsuspend(&none);
    else if (is("flock"))
        flock(ends[0], LOCK_EX);
    else if (is("full-pipe"))
        require(write(ends[0], buffer, sizeof buffer) == sizeof buffer);
    else
        await_readable();
}

static void on_signal(int number) {
    (void)number;
}

int main(int argc, char **argv) {
    way = argv[argc - 1];
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    semaphore =
        mmap(NULL, sizeof *semaphore, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(semaphore, is("shared-futex"), 0);
    open_ends();
    if (is("join") || is("futex") || is("eventfd")) {
        pthread_create(&thread, NULL, work_and_wake, NULL);
    } else if ((child = fork())) {
        close(ends[1]);
    } else {
        work_and_wake(NULL);
        _exit(0);
    }
    await_work(&signals);
    if (child)
        waitpid(child, NULL, 0);
    return 0;
}
