/* The table of touched pages; see pages.h. It has a word for each 32 pages, and wraps around, so
 * pages that lie far apart may share their bits. */
#include "tools/sim/kernel/pages.h"

enum {
    PAGES_PER_WORD = 32,
    TABLE_BITS = 19,
    TABLE_WORDS = 1 << TABLE_BITS,
    SECTION_WORDS = 512,
    WAS_READ = 1,
    WAS_WRITTEN = 2,
};

static uint64_t table[TABLE_WORDS];
/* Most of the table is never used, and would take memory if it were so much as searched. */
static bool is_section_used[TABLE_WORDS / SECTION_WORDS];

/* The hash moves whole sections, so that the stack, the heap and the libraries seldom collide. */
static uint32_t word_of(uint64_t page) {
    uint64_t word = page / PAGES_PER_WORD;
    return (word + address_hash(word >> TABLE_BITS) * SECTION_WORDS) % TABLE_WORDS;
}

static unsigned shift_of(uint64_t page) {
    return 2 * (page % PAGES_PER_WORD);
}

enum page_touch pages_touch(uint64_t address, bool is_write) {
    uint64_t page = address / ISA_PAGE_SIZE;
    uint64_t bits = (uint64_t)(is_write ? WAS_READ | WAS_WRITTEN : WAS_READ) << shift_of(page);
    uint32_t word = word_of(page);
    if (is_section_used[word / SECTION_WORDS] && (table[word] & bits) == bits)
        return PAGE_KNOWN;
    is_section_used[word / SECTION_WORDS] = true;
    table[word] |= bits;
    return is_write ? PAGE_FIRST_WRITE : PAGE_FIRST_READ;
}

/* The tool hears of a touch only when the simulated TLBs do not know the page, so they must forget
 * it too, as real ones do. */
uint64_t pages_forget(struct sim_thread *self, uint64_t start, uint64_t size) {
    enum { SECTION_PAGES = SECTION_WORDS * PAGES_PER_WORD };
    uint64_t first = start / ISA_PAGE_SIZE, count = 0;
    uint64_t end = first + lesser(page_ceiling(size) / ISA_PAGE_SIZE, TABLE_WORDS * PAGES_PER_WORD);
    for (uint64_t page = first; page < end; page++) {
        uint32_t word = word_of(page);
        uint64_t bits = (uint64_t)(WAS_READ | WAS_WRITTEN) << shift_of(page);
        if (!is_section_used[word / SECTION_WORDS]) {
            page |= SECTION_PAGES - 1;
        } else if (!table[word]) {
            page |= PAGES_PER_WORD - 1;
        } else if (table[word] & bits) {
            table[word] &= ~bits;
            outer_forget_page(&self->vm->cpu.filters.outer,
                              page * ISA_PAGE_SIZE >> (LINE_SHIFT + PAGE_LINE_BITS));
            count++;
        }
    }
    return count;
}

void pages_forget_all(struct sim_thread *self) {
    for (size_t section = 0; section < LENGTH_OF(is_section_used); section++)
        if (is_section_used[section])
            memset(table + section * SECTION_WORDS, 0, SECTION_WORDS * sizeof *table);
    outer_forget_pages(&self->vm->cpu.filters.outer);
}
