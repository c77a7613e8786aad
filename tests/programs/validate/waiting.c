/* Takes 10,000 page faults, and then waits for 0.2 s in one call and for 0.1 s in another. */
#include <poll.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/mman.h>

int main(void) {
    const size_t page = 4096, size = 10000 * page;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return 1;
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < size; i += page)
        ((volatile char *)memory)[i] = 1;
    struct epoll_event event;
    return epoll_wait(epoll_create(1), &event, 1, 200) != 0 || poll(NULL, 0, 100) != 0;
}
