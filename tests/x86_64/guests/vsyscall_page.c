/* Old static programs call fixed addresses for the time, where the kernel still allows it. */
#include "tests/guests/check.h"

#include <time.h>

static long call_entry(int index, void *first) {
    return ((long (*)(void *, void *, void *))(0xffffffffff600000 + 1024L * index))(first, 0, 0);
}

int main(void) {
    char *line = NULL;
    size_t size;
    int has_page = 0;
    for (FILE *maps = fopen("/proc/self/maps", "r"); getline(&line, &size, maps) > 0;)
        has_page |= strstr(line, "[vsyscall]") != NULL;
    REQUIRE(has_page);

    struct timeval now = {0};
    unsigned cpu = -1;
    time_t start = time(NULL);
    CHECK(call_entry(0, &now) == 0 && now.tv_sec >= start);
    CHECK(call_entry(1, NULL) >= start);
    CHECK(call_entry(2, &cpu) == 0 && cpu < 1 << 16);
    return 0;
}
