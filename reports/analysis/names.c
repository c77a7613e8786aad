/* Strips and matches function names. See names.h. */
#include "reports/analysis/names.h"

#include "reports/base/array.h"
#include "reports/base/inlined_name.h"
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
    static const char *const before_number[] = {
        "'",          ".constprop.", ".isra.",        ".part.",    ".cold.",       ".llvm.",
        ".lto_priv.", ".__uniq.",    ".specialized.", "._omp_fn.", ".localalias.", ".simdclone."};
    static const char *const alone[] = {".cold", ".localalias", ".argprom", ".argelim",
                                        ".omp_outlined"};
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
    const char *mark = inlined_mark(name);
    if (mark && mark > name)
        length = (size_t)(mark - name);
    else if (clone && clone > name)
        length = (size_t)(clone - name);
    else if (version && version > name && (version[1] == '@' || isupper((unsigned char)version[1])))
        length = (size_t)(version - name);
    for (size_t shorter; (shorter = without_one_ending(name, length)) < length;)
        length = shorter;
    return length;
}

size_t name_slot_length(const char *name) {
    const char *slot = strstr(name, "::{slot "), *end = slot ? strstr(slot, "} ") : NULL;
    bool has_address = end && name_is_address(name) && name + name_stable_length(name) > end + 1;
    return has_address ? (size_t)(end + 1 - name) : 0;
}

size_t name_source_length(const char *name) {
    size_t slot = name_slot_length(name);
    return slot ? slot : name_stable_length(name);
}

/* Qualifiers such as "const" may follow the parameters, but no further name. */
size_t name_length_without_parameters(const char *name, size_t length) {
    const char *at = memrchr(name, ')', length);
    if (!at || at + strcspn(at, "[:.") < name + length)
        return length;
    for (int depth = 0; at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (!depth)
            return (size_t)(at - name);
    }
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

static bool fits_glob(const char *name, const char *glob) {
    if (!strpbrk(glob, "*?[\\"))
        return !strcmp(name, glob);
    char *copy = memory_copy_string(name);
    bool fits = fnmatch(glob, copy, 0) == 0;
    size_t length = name_source_length(name);
    copy[length] = 0;
    fits = fits || fnmatch(glob, copy, 0) == 0;
    copy[name_length_without_parameters(name, length)] = 0;
    fits = fits || fnmatch(glob, copy, 0) == 0;
    free(copy);
    return fits;
}

bool name_function_passes_filter(const char *name, const char *filter) {
    return name_passes_filter(name, filter) || fits_glob(name, filter);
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
    const char *end = name + name_source_length(name);
    bool is_its_address = name_slot_length(name) && strcmp(end + 1, typed) == 0;
    if (is_its_address || strcmp(name, typed) == 0 || continues_as(name, end, typed))
        return NAME_EQUAL;
    int depth = 0;
    for (const char *at = name; at < end; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (depth <= 0 && strchr(":. ", *at) && at[1] == *typed && continues_as(at + 1, end, typed))
            return NAME_UNQUALIFIED;
    }
    if (fits_glob(name, typed))
        return NAME_FITS_GLOB;
    return strcasestr(name, typed) ? NAME_CONTAINS : NAME_DIFFERS;
}
