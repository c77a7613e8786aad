/* Names an inlined function by its linkage name, like a symbol. gcc gives none to a C++ function
 * that is local to its unit, as lambdas and the templates made for them are. Such a name is put
 * together from the scopes around the function's declaration. */
#include "reports/symbols/inline_names.h"

#include "reports/base/sort.h"

#include <dwarf.h>

/* These bound the work on a broken file, whose references may form a loop. */
enum { MOST_ORIGINS = 16, MOST_SCOPES = 64 };

#define NO_SCOPE UINT32_MAX

/* A namespace, a class or a function. */
struct scope {
    uint64_t offset;
    uint32_t outer; /* an index, or NO_SCOPE */
    uint32_t line;
    bool is_unnamed_type;
};

struct unit_scopes {
    ARRAY(struct scope) all; /* in order of offset */
};

/* What an entry says together with those that it completes. */
struct description {
    const char *name, *linkage_name;
    uint16_t tag;
    struct dwarf_place declared_at; /* the last of those entries, which lies in the right scope */
    struct declaration declaration;
};

static struct description describe(struct dwarf_place place) {
    struct description found = {.name = "", .linkage_name = ""};
    struct dwarf_entry entry;
    for (int i = 0; i < MOST_ORIGINS && dwarf_read(place, &entry); i++) {
        found.declared_at = place;
        found.tag = entry.tag;
        if (!*found.name)
            found.name = dwarf_string(&entry, DWARF_NAME);
        if (!*found.linkage_name)
            found.linkage_name = dwarf_string(&entry, DWARF_LINKAGE_NAME);
        if (!found.declaration.file_unit && dwarf_has(&entry, DWARF_DECLARATION_FILE)) {
            found.declaration.file_unit = entry.unit;
            found.declaration.file = dwarf_number(&entry, DWARF_DECLARATION_FILE);
        }
        if (!found.declaration.line)
            found.declaration.line = (uint32_t)dwarf_number(&entry, DWARF_DECLARATION_LINE);
        place = dwarf_reference(&entry, DWARF_ORIGIN);
    }
    return found;
}

static bool is_class(uint16_t tag) {
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static struct unit_scopes read_scopes(struct dwarf_unit *unit) {
    struct unit_scopes scopes = {0};
    ARRAY(uint32_t) open = {0}; /* the scope that the children of each open entry lie in */
    struct dwarf_cursor cursor = dwarf_cursor_at(unit, unit->first_entry);
    for (struct dwarf_entry entry; dwarf_next(&cursor, &entry);) {
        uint32_t scope = open.count ? ARRAY_LAST(&open) : NO_SCOPE;
        if (is_class(entry.tag) || entry.tag == DW_TAG_namespace ||
            entry.tag == DW_TAG_subprogram) {
            bool is_unnamed = !dwarf_has(&entry, DWARF_NAME) && !dwarf_has(&entry, DWARF_ORIGIN);
            ARRAY_PUSH(&scopes.all,
                       (struct scope){entry.offset, scope,
                                      (uint32_t)dwarf_number(&entry, DWARF_DECLARATION_LINE),
                                      is_unnamed && is_class(entry.tag)});
            scope = (uint32_t)scopes.all.count - 1;
        }
        if (entry.tag == DW_TAG_inlined_subroutine)
            dwarf_skip_children(&cursor, &entry);
        else if (entry.has_children)
            ARRAY_PUSH(&open, scope);
        else if (!entry.tag && open.count)
            open.count--;
    }
    ARRAY_FREE(&open);
    return scopes;
}

static bool has_flat_names(const struct dwarf_unit *unit) {
    return unit->language == DW_LANG_C || unit->language == DW_LANG_C89 ||
           unit->language == DW_LANG_C99 || unit->language == DW_LANG_C11 ||
           unit->language == DW_LANG_Go;
}

/* Returns NULL if the entry is no scope. The result lasts until the names are freed. */
static const struct scope *find_scope(struct inline_names *names, struct dwarf_place place,
                                      struct unit_scopes *scopes) {
    if (!place.unit || has_flat_names(place.unit))
        return NULL;
    uint32_t index =
        map_intern(&names->by_unit, (uintptr_t)place.unit, 0, (uint32_t)names->units.count);
    if (index == names->units.count)
        ARRAY_PUSH(&names->units, read_scopes(place.unit));
    *scopes = names->units.items[index];
    size_t rank = ARRAY_RANK(&scopes->all, place.offset);
    return rank && scopes->all.items[rank - 1].offset == place.offset ? &scopes->all.items[rank - 1]
                                                                      : NULL;
}

/* Counts from 1 in the order of the source, as the demangler's names for lambdas do. */
static unsigned ordinal_in_scope(const struct unit_scopes *scopes, const struct scope *own) {
    unsigned ordinal = 1;
    size_t first = own->outer == NO_SCOPE ? 0 : own->outer + 1;
    for (const struct scope *other = scopes->all.items + first;
         other < scopes->all.items + scopes->all.count; other++) {
        if (first && (other->outer == NO_SCOPE || other->outer < own->outer))
            break;
        ordinal += other->outer == own->outer && other->is_unnamed_type &&
                   (other->line != own->line ? other->line < own->line : other < own);
    }
    return ordinal;
}

/* Takes over both. The inner name may be NULL. */
static char *qualify(char *scope, char *inner) {
    if (inner)
        memory_append(&scope, "::%s", inner);
    free(inner);
    return scope;
}

static char *qualified_name(struct inline_names *names, struct description part) {
    char *name = NULL;
    for (int i = 0; i < MOST_SCOPES; i++) {
        char *demangled =
            part.tag == DW_TAG_subprogram ? symbols_demangle(part.linkage_name) : NULL;
        if (demangled)
            return qualify(demangled, name);
        struct unit_scopes scopes;
        const struct scope *scope = find_scope(names, part.declared_at, &scopes);
        if (*part.name) {
            name = qualify(memory_copy_string(part.name), name);
        } else if (!name || !scope) {
            break;
        } else if (part.tag == DW_TAG_namespace) {
            name = qualify(memory_copy_string("(anonymous namespace)"), name);
        } else {
            bool is_lambda = !strncmp(name, "operator()", strlen("operator()"));
            name = qualify(memory_format("{%s#%u}", is_lambda ? "lambda" : "unnamed type",
                                         ordinal_in_scope(&scopes, scope)),
                           name);
        }
        if (!scope || scope->outer == NO_SCOPE)
            break;
        part = describe(
            (struct dwarf_place){part.declared_at.unit, scopes.all.items[scope->outer].offset});
    }
    return name;
}

struct declaration inline_names_describe(struct inline_names *names, struct dwarf_place function) {
    struct description description = describe(function);
    description.declaration.name = qualified_name(names, description);
    return description.declaration;
}

void inline_names_free(struct inline_names *names) {
    ARRAY_EACH (struct unit_scopes, scopes, &names->units)
        ARRAY_FREE(&scopes->all);
    ARRAY_FREE(&names->units);
    map_free(&names->by_unit);
}
