/* The table of touched pages; see pages.h. It has a word for each 16 pages, and wraps around, so
 * pages that lie far apart may share their bits. */
#include "tools/sim/kernel/pages.h"

enum {
    FLAG_BITS = 4,
    ALL_FLAGS = (1 << FLAG_BITS) - 1,
    PAGES_PER_WORD = 64 / FLAG_BITS,
    TABLE_BITS = 20,
    TABLE_WORDS = 1 << TABLE_BITS,
    SECTION_WORDS = 512,
};

#define IN_EACH_PAGE(flags) (UINT64_C(0x1111111111111111) * (flags))

static uint64_t table[TABLE_WORDS];
/* Most of the table is never used, and would take memory if it were so much as searched. */
static bool is_section_used[TABLE_WORDS / SECTION_WORDS];

/* The hash moves whole sections, so that the stack, the heap and the libraries seldom collide. */
static uint32_t word_of(uint64_t page) {
    uint64_t word = page / PAGES_PER_WORD;
    return (word + address_hash(word >> TABLE_BITS) * SECTION_WORDS) % TABLE_WORDS;
}

static unsigned shift_of(uint64_t page) {
    return FLAG_BITS * (page % PAGES_PER_WORD);
}

static uint64_t end_of_range(uint64_t start, uint64_t size) {
    return page_number(start) +
           lesser(page_number(page_ceiling(size)), (uint64_t)TABLE_WORDS * PAGES_PER_WORD);
}

static uint64_t add_bits(uint32_t word, uint64_t bits) {
    uint64_t before = is_section_used[word / SECTION_WORDS] ? table[word] : 0;
    if (~before & bits) {
        is_section_used[word / SECTION_WORDS] = true;
        table[word] = before | bits;
    }
    return before;
}

unsigned pages_mark(uint64_t address, unsigned flags) {
    uint64_t page = page_number(address);
    return add_bits(word_of(page), (uint64_t)flags << shift_of(page)) >> shift_of(page) & ALL_FLAGS;
}

void pages_mark_range(uint64_t start, uint64_t size, unsigned flags) {
    for (uint64_t page = page_number(start), end = end_of_range(start, size); page < end;) {
        uint64_t count = lesser(end - page, PAGES_PER_WORD - page % PAGES_PER_WORD);
        add_bits(word_of(page), IN_EACH_PAGE(flags) >> (64 - count * FLAG_BITS) << shift_of(page));
        page += count;
    }
}

/* The tool hears of a touch only when the simulated TLBs do not know the page, so they must forget
 * it too, as real ones do. */
static void forget_in_tlbs(struct sim_thread *self, uint64_t start) {
    enum { MODEL_PAGE_SHIFT = LINE_SHIFT + PAGE_LINE_BITS };
    for (uint64_t part = 0; part < page_size() >> MODEL_PAGE_SHIFT; part++)
        outer_forget_page(&self->vm->cpu.filters.outer, (start >> MODEL_PAGE_SHIFT) + part);
}

uint64_t pages_forget(struct sim_thread *self, uint64_t start, uint64_t size) {
    enum { SECTION_PAGES = SECTION_WORDS * PAGES_PER_WORD };
    uint64_t count = 0;
    for (uint64_t page = page_number(start), end = end_of_range(start, size); page < end; page++) {
        uint32_t word = word_of(page);
        if (!is_section_used[word / SECTION_WORDS]) {
            page |= SECTION_PAGES - 1;
        } else if (!table[word]) {
            page |= PAGES_PER_WORD - 1;
        } else {
            if (table[word] >> shift_of(page) & PAGE_READ) {
                forget_in_tlbs(self, page * page_size());
                count++;
            }
            table[word] &= ~((uint64_t)ALL_FLAGS << shift_of(page));
        }
    }
    return count;
}

void pages_after_fork(struct sim_thread *self) {
    for (uint32_t word = 0; word < TABLE_WORDS; word++) {
        if (!is_section_used[word / SECTION_WORDS]) {
            word |= SECTION_WORDS - 1;
        } else if (table[word] & IN_EACH_PAGE(PAGE_READ)) {
            uint64_t written = table[word] & IN_EACH_PAGE(PAGE_WRITTEN);
            table[word] = (table[word] & ~IN_EACH_PAGE(PAGE_READ | PAGE_WRITTEN)) |
                          written * (PAGE_COPIES_ON_WRITE / PAGE_WRITTEN);
        }
    }
    outer_forget_pages(&self->vm->cpu.filters.outer);
}
