/* Symbols and lines against libdw and the dynamic linker, and on damaged files. */
#include "reports/base/array.h"
#include "reports/base/text.h"
#include "reports/jitdump_format.h"
#include "reports/symbols/elf_file.h"
#include "reports/symbols/symbols.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static Dl_info libc(void) {
    Dl_info info;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "fputc"), &info));
    return info;
}

static uint64_t address_in_libc(const char *name) {
    void *library = dlopen(libc().dli_fname, RTLD_NOW);
    uint64_t address = (uint64_t)dlsym(library, name) - (uint64_t)libc().dli_fbase;
    dlclose(library);
    return address;
}

/* Asks for every row in order, then in a scattered order. Returns their number. */
static size_t check_unit(struct symbols *symbols, Dwarf_Die *unit) {
    Dwarf_Lines *lines = NULL;
    size_t count = 0, checked = 0;
    if (dwarf_getsrclines(unit, &lines, &count) || !count)
        return 0;
    for (size_t i = 0; i < 2 * count; i++) {
        Dwarf_Addr address = 0;
        dwarf_lineaddr(dwarf_onesrcline(lines, i < count ? i : i * 7919 % count), &address);
        address += i >= count;
        Dwarf_Line *row = dwarf_getsrc_die(unit, address);
        if (!row || dwarf_haspc(unit, address) <= 0)
            continue;
        int line = 0;
        dwarf_lineno(row, &line);
        struct location location = symbols_locate(symbols, address);
        assert_int_equal(location.line, line);
        assert_string_equal(text_base_name(location.file),
                            text_base_name(dwarf_linesrc(row, NULL, NULL)));
        checked++;
    }
    return checked;
}

static size_t check_lines(const char *path) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo};
    unsetenv("DEBUGINFOD_URLS");
    Dwfl *session = dwfl_begin(&callbacks);
    Dwfl_Module *module = dwfl_report_elf(session, path, path, -1, 0, true);
    struct symbols *symbols = symbols_open(path, NULL, false);
    size_t checked = 0;
    Dwarf_Addr bias = 0;
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(module, unit, &bias));)
        checked += check_unit(symbols, unit);
    symbols_close(symbols);
    dwfl_end(session);
    return checked;
}

/* The rows are counted by libdw, so our own reader has no say in this. */
static void skip_without(size_t checked, const char *what) {
    if (!checked)
        skip_because("%s has no debug information", what);
}

static void own_lines_agree_with_libdw(void **state) {
    (void)state;
    skip_without(check_lines("/proc/self/exe"), "this build");
}

static void libc_lines_agree_with_libdw(void **state) {
    (void)state;
    skip_without(check_lines(libc().dli_fname), "libc");
}

static void aliases_yield_the_public_name(void **state) {
    (void)state;
    static const char *const names[] = {"malloc", "free", "write", "printf", "fopen", "getpid"};
    struct symbols *symbols = symbols_open(libc().dli_fname, NULL, false);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        struct symbol symbol = symbols_function(symbols, address_in_libc(names[i]) + 1);
        assert_string_equal(symbol.name, names[i]);
        assert_int_equal(symbol.entry, address_in_libc(names[i]));
    }
    assert_string_equal(symbols_data(symbols, address_in_libc("optind") + 1).name, "optind");
    symbols_close(symbols);
}

static void another_build_gives_no_names(void **state) {
    (void)state;
    const struct symbols_identity others[] = {
        {.build_id_size = 20}, {.file_size = 1}, {.modified_ns = 1}, {.inode = 1}};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        struct symbols *symbols = symbols_open(libc().dli_fname, &others[i], false);
        assert_string_equal(symbols_problem(symbols), "has changed");
        assert_null(symbols_function(symbols, address_in_libc("malloc")).name);
        assert_int_equal(symbols_line(symbols, address_in_libc("malloc")).line, 0);
        symbols_close(symbols);
    }
}

static void vdso_has_names(void **state) {
    (void)state;
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!image) {
        skip_because("the kernel maps no vDSO");
        return;
    }
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    struct symbols *symbols = symbols_open_image("[vdso]", image, size, false);
    bool found = false;
    for (uint64_t address = 0; address < size; address++)
        found |= strstr(symbols_locate(symbols, address).function, "clock_gettime") != NULL;
    assert_true(found);
    symbols_close(symbols);
}

static void later_perf_map_entries_win(void **state) {
    (void)state;
    char *path = memory_format("/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    assert_non_null(map);
    (void)fputs("1000 100 old\n3000 10 first one\nnonsense\n0x1080 0x10 JS:*new f.js:1\r\n5000 0 "
                "empty\n6000",
                map);
    (void)fclose(map);
    struct symbols *fresh = symbols_open_jit(&(struct jit_files){.pid = getpid()}),
                   *stale = symbols_open_jit(
                       &(struct jit_files){.pid = getpid(), .not_before = INT64_MAX});
    unlink(path);
    assert_string_equal(symbols_function(fresh, 0x108f).name, "JS:*new f.js:1");
    assert_string_equal(symbols_function(fresh, 0x3000).name, "first one");
    assert_null(symbols_function(fresh, 0x1000).name);
    assert_null(symbols_function(fresh, 0x5000).name);
    assert_null(symbols_function(stale, 0x3000).name);
    symbols_close(fresh);
    symbols_close(stale);
    free(path);
}

/* Returns the name that the first `size` bytes of a dump give to an address, or "". */
static char *name_in_dump(const void *dump, size_t size, uint64_t address) {
    char path[] = "/tmp/simprof-test-XXXXXX";
    int fd = mkstemp(path);
    assert_int_equal(write(fd, dump, size), size);
    close(fd);
    struct symbols *symbols = symbols_open_jit(&(struct jit_files){.dump_path = path});
    unlink(path);
    const char *name = symbols_function(symbols, address).name;
    char *copy = memory_copy_string(name ? name : "");
    symbols_close(symbols);
    return copy;
}

static void a_jitdump_follows_moves_and_may_end_anywhere(void **state) {
    (void)state;
    const struct {
        struct jitdump_header header;
        struct jitdump_load load;
        char name[8];
        struct jitdump_move move;
    } dump = {
        {JITDUMP_MAGIC, 1, sizeof dump.header, 0},
        {{JITDUMP_LOAD, sizeof dump.load + sizeof dump.name, 0},
         .address = 0x1000,
         .code_size = 16,
         .number = 7},
        "_Z3hoti",
        {{JITDUMP_MOVE, sizeof dump.move, 0}, .address = 0x2000, .code_size = 16, .number = 7}};
    for (size_t size = 0; size <= sizeof dump; size++) {
        char *loaded = name_in_dump(&dump, size, 0x100f),
             *moved = name_in_dump(&dump, size, 0x2000);
        assert_string_equal(loaded, size >= sizeof dump - sizeof dump.move ? "hot(int)" : "");
        assert_string_equal(moved, size == sizeof dump ? "hot(int)" : "");
        free(loaded);
        free(moved);
    }
}

/* Every answer must cover the address, or the builder's sweep would stall. */
static size_t sweep(struct symbols *symbols) {
    size_t named = 0;
    for (uint64_t address = 0; address < 0x8000; address += 7) {
        struct symbol symbol = symbols_function(symbols, address);
        assert_true(symbol.start <= address && address < symbol.end);
        assert_true(symbols_line(symbols, address).end > address);
        symbols_file(symbols, symbols_entry_file(symbols, symbol.entry));
        symbols_data(symbols, address);
        named += symbol.name != NULL;
    }
    symbols_close(symbols);
    return named;
}

static void damage_one_part(const struct elf_file *whole, uint8_t *image) {
    static const char *const targets[] = {".debug_line", ".debug_line", ".debug_line_str",
                                          ".symtab",     ".strtab",     ".eh_frame",
                                          ".rela.plt",   ".dynsym",     "(headers)"};
    GElf_Shdr part = {.sh_offset = ((const Elf64_Ehdr *)whole->image)->e_shoff};
    part.sh_size = whole->size - part.sh_offset;
    elf_file_header(
        whole, elf_file_find(whole, targets[(size_t)random() % (sizeof targets / sizeof *targets)]),
        &part);
    for (long n = 1 + random() % 12; n; n--) {
        uint64_t reach = random() % 2 && part.sh_size > 64 ? 64 : part.sh_size;
        image[part.sh_offset + (uint64_t)random() % reach] =
            random() % 3 ? (uint8_t)random() : 0xff * (random() % 2);
    }
}

static void damaged_files_cost_only_names(void **state) {
    (void)state;
    static const char *const samples[] = {BUILD_DIR "/tests/libsymbols_sample4.so",
                                          BUILD_DIR "/tests/libsymbols_sample5.so"};
    srandom(1);
    for (size_t sample = 0; sample < 2; sample++) {
        static uint8_t original[1 << 18], image[sizeof original];
        FILE *in = fopen(samples[sample], "rb");
        assert_non_null(in);
        size_t size = fread(original, 1, sizeof original, in);
        (void)fclose(in);
        struct elf_file whole;
        assert_int_equal(elf_file_open_image(&whole, original, size), 0);
        assert_true(sweep(symbols_open_image("sample", original, size, false)) > 0);
        for (int round = 0; round < 600; round++) {
            memcpy(image, original, size);
            damage_one_part(&whole, image);
            sweep(symbols_open_image("sample", image, round % 16 ? size : (size_t)random() % size,
                                     false));
        }
        elf_file_close(&whole);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(own_lines_agree_with_libdw),
        cmocka_unit_test(libc_lines_agree_with_libdw),
        cmocka_unit_test(aliases_yield_the_public_name),
        cmocka_unit_test(another_build_gives_no_names),
        cmocka_unit_test(vdso_has_names),
        cmocka_unit_test(later_perf_map_entries_win),
        cmocka_unit_test(a_jitdump_follows_moves_and_may_end_anywhere),
        cmocka_unit_test(damaged_files_cost_only_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
