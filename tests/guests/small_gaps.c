/* Single pages fill the smallest gaps in the address space. Wherever one lands, it is the program's
   own to change. */
#include "check.h"

int main(void) {
    enum { COUNT = 256 };
    unsigned char *pages[COUNT];
    for (int i = 0; i < COUNT; i++) {
        pages[i] = map_pages(1, PROT_READ);
        CHECK(mprotect(pages[i], PAGE, PROT_READ | PROT_WRITE) == 0);
        CHECK(mremap(pages[i], PAGE, 1, 0) == pages[i]);
    }
    for (int i = 0; i < COUNT; i++)
        CHECK(munmap(pages[i], PAGE) == 0);
    return 0;
}
