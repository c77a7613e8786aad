/* New code runs once the program has done what the architecture asks, however often the old code
   has run: in writable memory, after a change of protection, and through a second mapping. */
#include "tests/guests/check.h"

enum { VERSIONS = 30, CALLS = 300 };

static void write_return(uint32_t *code, int value) {
    code[0] = 0x52800000 | value << 5; /* mov w0, #value */
    code[1] = 0xd65f03c0;              /* ret */
}

static void expect(uint32_t *code, int value) {
    __builtin___clear_cache((char *)code, (char *)code + PAGE);
    for (int i = 0; i < CALLS; i++)
        CHECK(((int (*)(void))code)() == value);
}

int main(void) {
    uint32_t *code = (uint32_t *)map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (int version = 0; version < VERSIONS; version++) {
        int body = 16 + version / 10 * 16;
        write_return(code + body, version);
        code[0] = 0x14000000 | body; /* b */
        expect(code, version);
    }

    code = (uint32_t *)map_pages(1, PROT_NONE);
    for (int version = 0; version < VERSIONS; version++) {
        CHECK(mprotect(code, PAGE, PROT_READ | PROT_WRITE) == 0);
        write_return(code, version);
        CHECK(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
        expect(code, version);
    }

    int file = memfd_create("code", 0);
    CHECK(ftruncate(file, PAGE) == 0);
    uint32_t *data = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    CHECK(data != MAP_FAILED && code != MAP_FAILED);
    for (int version = 0; version < VERSIONS; version++) {
        write_return(data, version);
        expect(code, version);
    }
    return 0;
}
