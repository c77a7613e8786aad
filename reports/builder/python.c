#include "reports/builder/python.h"

#include "reports/builder/objects.h"

static uint32_t string_of(struct profile *profile, const struct record *record,
                          struct record_text text) {
    char *copy = record_string(record, text);
    uint32_t string = profile_string(profile, copy);
    free(copy);
    return string;
}

struct code_place python_place(struct python_names *names, struct profile *profile,
                               const struct record *record, uint64_t address) {
    uint32_t number = python_function_at(address), line = python_line_at(address);
    struct record_python_function entry = RECORD_COPY(record->python_functions[number]);
    while (names->functions.count <= number)
        ARRAY_PUSH(&names->functions, 0);
    uint32_t *function = &names->functions.items[number];
    if (!*function) {
        struct profile_function named = {.name = number
                                                     ? string_of(profile, record, entry.name)
                                                     : profile_string(profile, PYTHON_SELF_NAME)};
        named.file = string_of(profile, record, entry.file);
        named.object = profile_string(profile, PYTHON_OBJECT_NAME);
        *function = profile_add_function(profile, named) + 1;
    }
    return (struct code_place){(uint64_t)(*function - 1) << 32 | (line ? line : entry.first_line),
                               PYTHON_OBJECT};
}

struct profile_cost python_row(const struct profile *profile, struct code_place place) {
    uint32_t function = (uint32_t)(place.address >> 32);
    return (struct profile_cost){
        {0, profile->functions.items[function].file, (uint32_t)place.address}, function, 0};
}
