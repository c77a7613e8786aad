/* Finds a word's form in the decoder's table. */
#include "isa/aarch64/decode/form.h"

static struct pattern patterns[MAX_FORMS];
static unsigned form_count; /* 0 until the patterns have been read */

const struct form *form_at(unsigned number) {
    return number < general_form_count ? &general_forms[number]
                                       : &vector_forms[number - general_form_count];
}

const struct pattern *form_pattern(unsigned number) {
    return &patterns[number];
}

static struct pattern read_pattern(const char *text) {
    struct pattern pattern = {0};
    unsigned position = 32;
    for (; *text; text++) {
        if (*text == ' ')
            continue;
        bool is_register = *text >= 'A';
        unsigned width = is_register ? 5 : 1;
        RUNTIME_CHECK(position >= width);
        position -= width;
        if (is_register) {
            RUNTIME_CHECK(position == field_position(position / 5));
            pattern.letters[position / 5] = *text;
        }
        bool is_even = *text == 'p' || *text == 'P';
        pattern.fixed |= (uint32_t)(*text == '0' || *text == '1' || is_even) << position;
        pattern.value |= (uint32_t)(*text == '1') << position;
        pattern.kept |= (uint32_t)(*text == '.') << position;
    }
    RUNTIME_CHECK(position == 0);
    pattern.kept |= pattern.fixed;
    return pattern;
}

/* Threads that race here all store the same values. */
static unsigned read_patterns(void) {
    unsigned count = __atomic_load_n(&form_count, __ATOMIC_ACQUIRE);
    if (count)
        return count;
    count = general_form_count + vector_form_count;
    RUNTIME_CHECK(count <= MAX_FORMS);
    for (unsigned number = 0; number < count; number++)
        patterns[number] = read_pattern(form_at(number)->pattern);
    __atomic_store_n(&form_count, count, __ATOMIC_RELEASE);
    return count;
}

static bool matches(unsigned number, uint32_t word) {
    return (word & patterns[number].fixed) == patterns[number].value;
}

unsigned form_search(uint32_t word) {
    for (unsigned number = 0, count = read_patterns(); number < count; number++)
        if (matches(number, word))
            return number;
    return NO_FORM;
}

/* A word's top bits rule out all but a few forms. Those are listed when the bits are first met. */
enum { INDEX_SHIFT = 21, INDEX_SIZE = 1 << (32 - INDEX_SHIFT), LIST_ROOM = 1 << 13 };
static uint16_t list_starts[INDEX_SIZE], lists[LIST_ROOM], list_end = 1;

static __attribute__((noinline)) uint16_t list_forms(uint32_t word) {
    uint16_t start = list_end;
    for (unsigned number = 0, count = read_patterns(); number < count; number++) {
        RUNTIME_CHECK(list_end < LIST_ROOM - 1);
        if (!(((word ^ patterns[number].value) & patterns[number].fixed) >> INDEX_SHIFT))
            lists[list_end++] = (uint16_t)number;
    }
    lists[list_end++] = NO_FORM;
    return start;
}

unsigned form_look_up(uint32_t word) {
    uint16_t *start = &list_starts[word >> INDEX_SHIFT];
    if (!*start)
        *start = list_forms(word);
    const uint16_t *candidate = &lists[*start];
    while (*candidate != NO_FORM && !matches(*candidate, word))
        candidate++;
    return *candidate;
}
