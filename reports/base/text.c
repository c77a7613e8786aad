/* Escapes text for each output format, shortens it to a width, and formats numbers for people. See
 * text.h. */
#include "reports/base/text.h"

#include "reports/base/array.h"
#include "reports/base/inlined_name.h"
#include "reports/base/memory.h"

#include <inttypes.h>
#include <locale.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { LONGEST_SPELLING = 4 }; /* bytes of output for one byte of input, as in \x1b */

static const char ELLIPSIS[] = "...";
enum { ELLIPSIS_WIDTH = sizeof ELLIPSIS - 1 };

struct character {
    uint32_t code; /* the byte itself if it is not valid UTF-8 */
    size_t size;
    bool valid;
};

static struct character decode(const char *text) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    struct character invalid = {bytes[0], 1, false};
    if (bytes[0] < 0x80)
        return (struct character){bytes[0], 1, true};
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return invalid;
    size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    if (code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return invalid;
    return (struct character){code, size, true};
}

static bool is_safe(struct character character) {
    uint32_t code = character.code;
    bool controls = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool moves_text = code == 0x61c || code == 0x200e || code == 0x200f ||
                      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return character.valid && !controls && !moves_text;
}

char *text_printable(const char *text) {
    size_t capacity = strlen(text) * LONGEST_SPELLING + 1, size = 0;
    char *result = memory_allocate(capacity, 1);
    while (*text) {
        struct character character = decode(text);
        if (is_safe(character)) {
            memcpy(result + size, text, character.size);
            size += character.size;
        } else {
            size += (size_t)snprintf(result + size, capacity - size,
                                     character.size == 1 ? "\\x%02x" : "\\u%04x", character.code);
        }
        text += character.size;
    }
    return result;
}

void text_write_terminal(FILE *out, const char *text) {
    char *printable = text_printable(text);
    fputs(printable, out);
    free(printable);
}

void text_write_json(FILE *out, const char *text) {
    putc('"', out);
    while (*text) {
        struct character character = decode(text);
        if (!character.valid)
            fprintf(out, "\\\\x%02x", character.code);
        else if (!is_safe(character) || *text == '<')
            fprintf(out, "\\u%04x", character.code);
        else if (*text == '"' || *text == '\\')
            fprintf(out, "\\%c", *text);
        else if (character.size == 1)
            putc(*text, out);
        else
            fwrite(text, 1, character.size, out);
        text += character.size;
    }
    putc('"', out);
}

void text_write_csv(FILE *out, const char *text) {
    char *printable = text_printable(text);
    char first = printable[strspn(printable, " ")];
    bool is_formula = first && strchr("=+-@", first);
    bool needs_quotes = strpbrk(printable, ",;\"") != NULL;
    if (needs_quotes)
        putc('"', out);
    if (is_formula)
        putc('\'', out);
    for (const char *at = printable; *at; at++) {
        if (*at == '"')
            putc('"', out);
        putc(*at, out);
    }
    if (needs_quotes)
        putc('"', out);
    free(printable);
}

void text_write_html(FILE *out, const char *text) {
    char *printable = text_printable(text);
    for (const char *at = printable; *at; at++) {
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            putc(*at, out);
    }
    free(printable);
}

void text_write_markdown(FILE *out, const char *text) {
    if (!*text)
        return;
    char *printable = text_printable(text);
    putc('`', out);
    for (const char *at = printable; *at; at++) {
        /* Renderers disagree on a backslash before an escaped bar, so it is spelled out too. */
        if (*at == '`' || (*at == '\\' && at[1] == '|'))
            fprintf(out, "\\x%02x", *at);
        else if (*at == '|')
            fputs("\\|", out);
        else
            putc(*at, out);
    }
    putc('`', out);
    free(printable);
}

/* Returns a character's width in columns. It uses a private locale, because setlocale would also
 * change how numbers are printed. */
static size_t character_width(struct character character) {
    static _Thread_local locale_t utf8;
    if (!is_safe(character))
        return character.size == 1 ? strlen("\\x1b") : strlen("\\u202e");
    if (character.size == 1)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t previous = uselocale(utf8);
    int width = wcwidth((wchar_t)character.code);
    uselocale(previous);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text) {
    size_t width = 0;
    while (*text) {
        struct character character = decode(text);
        width += character_width(character);
        text += character.size;
    }
    return width;
}

/* Cuts printable text in place, keeping `head_percent` of the room for its beginning. */
static char *cut(char *text, size_t columns, size_t head_percent) {
    size_t remaining = text_width(text);
    if (remaining <= columns)
        return text;
    size_t dots = columns < ELLIPSIS_WIDTH ? columns : ELLIPSIS_WIDTH;
    size_t room = columns - dots, head_room = room * head_percent / 100;
    char *head_end = text;
    while (character_width(decode(head_end)) <= head_room) {
        size_t width = character_width(decode(head_end));
        head_room -= width;
        room -= width;
        remaining -= width;
        head_end += decode(head_end).size;
    }
    const char *tail = head_end;
    while (*tail && (remaining > room || head_percent == 100)) {
        remaining -= character_width(decode(tail));
        tail += decode(tail).size;
    }
    /* The dots are narrower than the text that they replace, so they also take fewer bytes and the
     * result fits in place. */
    memmove(head_end + dots, tail, strlen(tail) + 1);
    memcpy(head_end, ELLIPSIS, dots);
    return text;
}

/* Whether an angle bracket is part of a name such as operator<<. */
static bool is_operator(const char *name, const char *at) {
    size_t length = strlen("operator");
    if (*at != '<' && *at != '>')
        return false;
    const char *start = at;
    while (start > name && strchr("<>-=", start[-1]))
        start--;
    if ((size_t)(start - name) < length || memcmp(start - length, "operator", length) != 0)
        return false;
    /* What follows the operator opens its template's arguments, as in operator>><char>. */
    static const char *const longest[] = {"<<", ">>", "<=>", "->"};
    for (size_t i = 0; i < LENGTH_OF(longest); i++)
        if (strncmp(start, longest[i], (size_t)(at - start) + 1) == 0)
            return true;
    return false;
}

static char *matching_bracket(const char *name, char *at, const char brackets[2]) {
    for (size_t depth = 0; *at; at++) {
        if (is_operator(name, at))
            continue;
        depth += *at == brackets[0];
        if (*at == brackets[1] && --depth == 0)
            return at;
    }
    return NULL;
}

/* Replaces the content of each outermost pair of brackets that follows a name with dots. A pair
 * that stands alone is itself the name, as in "(below main)" and "<module>". */
static void collapse(char *name, const char brackets[2]) {
    for (char *at = name; *at; at++) {
        if (*at != brackets[0] || at == name || strchr(" :.", at[-1]) || is_operator(name, at))
            continue;
        char *end = matching_bracket(name, at, brackets);
        if (!end)
            return;
        if (end - at - 1 > ELLIPSIS_WIDTH) {
            memmove(at + 1 + ELLIPSIS_WIDTH, end, strlen(end) + 1);
            memcpy(at + 1, ELLIPSIS, ELLIPSIS_WIDTH);
        }
    }
}

/* Turns "Class::{slot 3} libfilter.so+0x1a20" into "Class::{slot 3} 0x1a20". */
static void drop_object_of_slot(char *name) {
    char *slot = strstr(name, "::{slot "), *object = slot ? strstr(slot, "} ") : NULL;
    const char *plus = object ? strrchr(object, '+') : NULL;
    if (plus)
        memmove(object + strlen("} "), plus + 1, strlen(plus + 1) + 1);
}

static char *fit_unmarked_name(const char *name, size_t columns) {
    char *result = text_printable(name);
    if (text_width(result) > columns)
        drop_object_of_slot(result);
    if (text_width(result) > columns)
        collapse(result, "()");
    if (text_width(result) > columns)
        collapse(result, "<>");
    char *parameters = strrchr(result, '(');
    if (text_width(result) > columns && parameters && strstr(result, "::") && parameters > result &&
        !strstr(parameters, "::"))
        *parameters = 0;
    /* The end of a qualified name says the most. */
    return cut(result, columns, strstr(result, "::") ? 0 : 60);
}

/* The mark of an inlined function stays unless it would leave too little of the name. */
char *text_fit_name(const char *name, size_t columns) {
    const char *mark = inlined_mark(name);
    char *whole = text_printable(name);
    if (text_width(whole) <= columns)
        return whole;
    free(whole);
    if (!mark)
        return fit_unmarked_name(name, columns);
    const char *kept = columns >= 2 * strlen(INLINED_MARK) ? INLINED_MARK : "";
    char *bare = memory_format("%.*s", (int)(mark - name), name);
    char *fitted = fit_unmarked_name(bare, columns - strlen(kept));
    memory_append(&fitted, "%s", kept);
    free(bare);
    return fitted;
}

char *text_fit_path(const char *path, size_t columns) {
    return cut(text_printable(path), columns, 0);
}

char *text_fit(const char *text, size_t columns) {
    return cut(text_printable(text), columns, 100);
}

const char *text_base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

struct text_number text_count(uint64_t value) {
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, value);
    struct text_number number = {{0}};
    for (int i = 0, size = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            number.text[size++] = ',';
        number.text[size++] = digits[i];
    }
    return number;
}

struct text_number text_rounded(uint64_t value) {
    if (value < 10000)
        return text_count(value);
    const char *unit = "kMGTPE";
    double scaled = (double)value / 1000;
    for (; scaled >= 999.5; unit++)
        scaled /= 1000;
    struct text_number number;
    snprintf(number.text, sizeof number.text, "%.*f%c", (scaled < 99.95) + (scaled < 9.995), scaled,
             *unit);
    return number;
}

struct text_number text_percent(uint64_t part, uint64_t whole) {
    struct text_number number = {"-"};
    if (whole)
        snprintf(number.text, sizeof number.text, "%.2f%%", percent_of(part, whole));
    return number;
}
