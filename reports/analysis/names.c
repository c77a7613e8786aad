/* Strips and matches function names. See names.h. */
#include "reports/analysis/names.h"

#include "reports/base/array.h"
#include "reports/base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

static const char HEX_DIGITS[] = "0123456789abcdefABCDEF";

static bool ends_with(const char *name, size_t length, const char *ending) {
    size_t size = strlen(ending);
    return length > size && memcmp(name + length - size, ending, size) == 0;
}

static size_t without_trailing(const char *name, size_t length, const char *characters) {
    while (length && strchr(characters, name[length - 1]))
        length--;
    return length;
}

static size_t without_one_ending(const char *name, size_t length) {
    enum { RUST_HASH_DIGITS = 16 };
    static const char *const before_number[] = {"'",          ".constprop.", ".isra.",
                                                ".part.",     ".cold.",      ".llvm.",
                                                ".lto_priv.", ".__uniq.",    ".specialized."};
    static const char *const alone[] = {".cold", ".localalias"};
    size_t stem = without_trailing(name, length, "0123456789");
    for (size_t i = 0; stem < length && i < LENGTH_OF(before_number); i++)
        if (ends_with(name, stem, before_number[i]))
            return stem - strlen(before_number[i]);
    for (size_t i = 0; i < LENGTH_OF(alone); i++)
        if (ends_with(name, length, alone[i]))
            return length - strlen(alone[i]);
    stem = without_trailing(name, length, HEX_DIGITS);
    if (length - stem == RUST_HASH_DIGITS && ends_with(name, stem, "::h"))
        return stem - strlen("::h");
    return length;
}

size_t name_stable_length(const char *name) {
    size_t length = strlen(name);
    const char *clone = strstr(name, " [clone ."), *version = strchr(name, '@');
    if (clone && clone > name)
        length = (size_t)(clone - name);
    else if (version && version > name && (version[1] == '@' || isupper((unsigned char)version[1])))
        length = (size_t)(version - name);
    for (size_t shorter; (shorter = without_one_ending(name, length)) < length;)
        length = shorter;
    return length;
}

size_t name_length_without_level(const char *name) {
    size_t length = strlen(name), stem = without_trailing(name, length, "0123456789");
    return stem < length && ends_with(name, stem, "'") ? stem - 1 : length;
}

bool name_is_address(const char *name) {
    size_t length = name_stable_length(name), stem = without_trailing(name, length, HEX_DIGITS);
    return stem < length &&
           ((stem == 2 && name[0] == '0' && name[1] == 'x') || ends_with(name, stem, "+0x"));
}

bool name_passes_filter(const char *name, const char *filter) {
    return !filter || strstr(name, filter) || fnmatch(filter, name, 0) == 0 ||
           fnmatch(filter, text_base_name(name), 0) == 0;
}

/* Whether the text at `at` is what was typed, with template arguments left out where it has none,
 * and then nothing but parameters. */
static bool continues_as(const char *at, const char *end, const char *typed) {
    while (at < end) {
        if (*at == *typed) {
            at++;
            typed++;
        } else if (*at == '<' || strncmp(at, "[abi:", strlen("[abi:")) == 0) {
            int depth = 0;
            do
                depth += (*at == '<' || *at == '[') - (*at == '>' || *at == ']');
            while (++at < end && depth);
            if (depth)
                return false;
        } else {
            return !*typed && at[*at == ' '] == '(';
        }
    }
    return !*typed;
}

enum name_match name_match(const char *name, const char *typed) {
    const char *end = name + name_stable_length(name);
    if (strcmp(name, typed) == 0 || continues_as(name, end, typed))
        return NAME_EQUAL;
    int depth = 0;
    for (const char *at = name; at < end; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (depth <= 0 && strchr(":. ", *at) && at[1] == *typed && continues_as(at + 1, end, typed))
            return NAME_UNQUALIFIED;
    }
    if (fnmatch(typed, name, 0) == 0)
        return NAME_FITS_GLOB;
    return strcasestr(name, typed) ? NAME_CONTAINS : NAME_DIFFERS;
}
