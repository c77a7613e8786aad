/* Reads and writes CPU files. One table of keys serves both, and holds each key's limits. */
#include "tools/cpu/cpu_file.h"

#include "reports/base/memory.h"
#include "reports/base/spelling.h"
#include "tools/base/installation.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum kind { TEXT, COUNT, CYCLES, CACHE, FEATURES, CLASS };
enum { KIB = 1024, MIB = 1024 * KIB, LONGEST_LINE = 1024, DEEPEST_BASE = 8, SLOWEST = 4000 };

#define FIELD(member) offsetof(struct cpu_description, member)
#define TIME(name, member, least) \
    { name, CYCLES, FIELD(model.member), least, SLOWEST, NULL }
#define NUMBER(member, least, most) \
    { #member, COUNT, FIELD(model.member), least, most, NULL }
#define CLASS_KEY(id, name, ...)                       \
    {name, CLASS,   FIELD(model.classes[TIMING_##id]), \
     0,    SLOWEST, TIMING_##id ? NULL : "Instructions: latency, interval and unit"},

static const struct key {
    const char *name;
    enum kind kind;
    size_t offset;
    uint32_t least, most; /* for text, most is the size of the field */
    const char *heading;  /* of the section that it opens */
} KEYS[] = {{"name", TEXT, FIELD(model.name), 1, CPU_NAME_SIZE, NULL},
            {"summary", TEXT, FIELD(summary), 0, CPU_TEXT_SIZE, NULL},
            {"measured", TEXT, FIELD(measured), 0, CPU_TEXT_SIZE, NULL},
            NUMBER(megahertz, 100, 20000),
            {"vendor", TEXT, FIELD(identity.vendor), 0, 13, "What programs are told"},
            {"brand", TEXT, FIELD(identity.brand), 0, 48, NULL},
            {"family", COUNT, FIELD(identity.family), 0, 270, NULL},
            {"model", COUNT, FIELD(identity.model), 0, 4095, NULL},
            {"stepping", COUNT, FIELD(identity.stepping), 0, 15, NULL},
            {"features", FEATURES, FIELD(identity.features), 0, 0, NULL},
            {"l1_code", CACHE, FIELD(model.l1_code), KIB, 192 * KIB, "Memory: times are in cycles"},
            {"l1_data", CACHE, FIELD(model.l1_data), KIB, 192 * KIB, NULL},
            {"l2", CACHE, FIELD(model.l2), 4 * KIB, 4 * MIB, NULL},
            {"l3", CACHE, FIELD(model.l3), 4 * KIB, 256 * MIB, NULL},
            TIME("l2_latency", latency[SOURCE_L2], 1),
            TIME("l3_latency", latency[SOURCE_L3], 1),
            TIME("memory_latency", latency[SOURCE_MEMORY], 1),
            TIME("l2_line_time", line_time[SOURCE_L2], 0),
            TIME("l3_line_time", line_time[SOURCE_L3], 0),
            TIME("memory_line_time", line_time[SOURCE_MEMORY], 0),
            TIME("written_line_time", written_line_time, 0),
            TIME("l2_conflict_time", conflict_time[SOURCE_L2], 0),
            TIME("l3_conflict_time", conflict_time[SOURCE_L3], 0),
            TIME("memory_conflict_time", conflict_time[SOURCE_MEMORY], 0),
            TIME("transfer_latency", transfer_latency, 1),
            NUMBER(l3_lifetime, 0, CPU_MAX_LIFETIME),
            {"fault_time", CYCLES, FIELD(model.fault_time), 0, CPU_MAX_FAULT_TIME, NULL},
            {"guest_l3", COUNT, FIELD(guest_l3), 0, 256, NULL},
            {"guest_l3_lifetime", COUNT, FIELD(guest_l3_lifetime), 0, CPU_MAX_LIFETIME, NULL},
            NUMBER(parallel_misses, 1, CPU_MAX_QUEUE - 1),
            NUMBER(stride_reach, 1, CPU_MAX_REACH),
            NUMBER(stream_reach, 0, 32),
            NUMBER(prefetch_lead, 2, CPU_MAX_QUEUE),
            NUMBER(data_tlb_entries, 1, 4096),
            NUMBER(second_tlb_entries, 1, 4096),
            TIME("second_tlb_latency", second_tlb_latency, 0),
            TIME("second_tlb_time", second_tlb_time, 0),
            TIME("page_walk_latency", page_walk_latency, 0),
            TIME("page_walk_time", page_walk_time, 0),
            TIME("cold_walk_latency", cold_walk_latency, 0),
            NUMBER(huge_pages, HUGE_PAGES_NEVER, HUGE_PAGES_ALWAYS),
            TIME("complex_address_time", complex_address_time, 0),
            {"branch_entries", COUNT, FIELD(model.branch_entries), 1, 16384, "Branches"},
            NUMBER(target_entries, 1, 4096),
            NUMBER(return_stack, 1, CPU_MAX_RETURN_STACK),
            NUMBER(loop_reach, 0, CPU_MAX_REACH),
            TIME("mispredict_penalty", mispredict_penalty, 0),
            TIME("refill_time", refill_time, 0),
            TIME("prediction_lead", prediction_lead, 0),
            TIME("decode_time", decode_time, 0),
            TIME("cold_target_time", cold_target_time, 0),
            TIME("cold_code_time", cold_code_time, 0),
            TIME("jump_time", jump_time, 0),
            TIME("call_time", call_time, 0),
            TIME("call_delay", call_delay, 0),
            TIME("indirect_time", indirect_time, 0),
            TIME("far_jump_time", far_jump_time, 0),
            TIME("shared_jump_time", shared_jump_time, 0),
            {"issue_width", COUNT, FIELD(model.issue_width), 1, 16, "The core"},
            NUMBER(window, 8, CPU_MAX_WINDOW - 1),
            NUMBER(scheduler, 1, CPU_MAX_QUEUE - 1),
            NUMBER(store_queue, 1, CPU_MAX_QUEUE - 1),
            TIME("forward_alike", forward_alike, 0),
            TIME("forward_narrow", forward_narrow, 0),
            TIME("forward_unlike", forward_unlike, 0),
            TIME("forward_vector", forward_vector, 0),
            TIME("forward_blocked", forward_blocked, 0),
            TIME("forward_wait", forward_wait, 0),
            NUMBER(renames_stack, 0, 1),
            NUMBER(learned_forwards, 0, CPU_MAX_QUEUE - 1),
            NUMBER(renaming_reach, 1, CPU_MAX_QUEUE - 1),
            {"sharing_factor", CYCLES, FIELD(model.sharing_factor), 1, 4, NULL},
            {"wide_factor", CYCLES, FIELD(model.wide_factor), 1, 8, NULL},
            TIMING_CLASSES(CLASS_KEY)};
enum { KEY_COUNT = sizeof KEYS / sizeof *KEYS };

#define UNIT_NAME(id, name, group) name,
static const char *const UNIT_NAMES[UNIT_COUNT] = {CPU_UNITS(UNIT_NAME)};

char *cpu_file_folder(void) {
    char path[PATH_MAX];
    return memory_copy_string(installation_path(path, SIMPROF_SHARE "/cpus") ? path : "");
}

char *cpu_file_installed(const char *name) {
    char *folder = cpu_file_folder();
    char *path = memory_format("%s/%s.cpu", folder, name);
    free(folder);
    if (!strchr(name, '/') && access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
        text[--length] = 0;
    return text;
}

static char *next_word(char **rest) {
    return strtok_r(NULL, " \t", rest);
}

/* Accepts plain decimals only; strtod alone would also take "nan" and "0x1p3". */
static bool parse_number(const char *word, bool is_size, double least, double most, double *value) {
    size_t digits = word ? strspn(word, "0123456789.") : 0;
    if (!digits)
        return false;
    char *end;
    *value = strtod(word, &end);
    if (end != word + digits)
        return false;
    if (is_size && *end && strchr("KkMm", *end))
        *value *= toupper((unsigned char)*end++) == 'K' ? KIB : MIB;
    return !*end && *value >= least && *value <= most;
}

static bool parse_count(const char *word, bool is_size, uint32_t least, uint32_t most,
                        uint32_t *count) {
    double value;
    if (!parse_number(word, is_size, least, most, &value) || value != floor(value))
        return false;
    *count = (uint32_t)value;
    return true;
}

static bool parse_cycles(const char *word, const struct key *key, uint32_t *time) {
    double value;
    if (!parse_number(word, false, key->least, key->most, &value))
        return false;
    *time = (uint32_t)lround(value * CPU_CYCLE);
    return true;
}

static char *parse_features(char *rest, uint64_t *features) {
    for (const char *word; (word = next_word(&rest));) {
        bool removed = *word == '-';
        unsigned index = 0;
        while (identity_feature_name(index) &&
               strcmp(identity_feature_name(index), word + removed) != 0)
            index++;
        if (!identity_feature_name(index))
            return memory_format("unknown feature '%s'", word + removed);
        *features = (*features & ~(UINT64_C(1) << index)) | (uint64_t)!removed << index;
    }
    return NULL;
}

static char *parse_class(const struct key *key, char *rest, struct class_cost *cost) {
    if (!parse_cycles(next_word(&rest), key, &cost->latency) ||
        !parse_cycles(next_word(&rest), key, &cost->interval))
        return memory_format("%s takes a latency and an interval from 0 to %u cycles, and "
                             "perhaps a unit",
                             key->name, key->most);
    const char *unit = next_word(&rest);
    if (!unit)
        return NULL;
    for (cost->unit = 0; cost->unit < UNIT_COUNT; cost->unit++)
        if (!strcmp(UNIT_NAMES[cost->unit], unit))
            return next_word(&rest) ? memory_format("too many values for %s", key->name) : NULL;
    return memory_format("unknown unit '%s'", unit);
}

static char *parse_cache(const struct key *key, char *rest, struct cache_shape *cache) {
    if (parse_count(next_word(&rest), true, key->least, key->most, &cache->size) &&
        parse_count(next_word(&rest), false, 1, 64, &cache->ways) && !next_word(&rest) &&
        cache->size >= 64 * cache->ways)
        return NULL;
    return memory_format("%s takes a size from %uK to %uK and 1 to 64 ways, as in '32K 8'",
                         key->name, key->least / KIB, key->most / KIB);
}

static char *parse_value(const struct key *key, char *value, void *field) {
    size_t length = strlen(value);
    switch (key->kind) {
    case TEXT:
        if (length < key->least || length >= key->most)
            return memory_format("%s takes %u to %u characters", key->name, key->least,
                                 key->most - 1);
        strncpy(field, value, key->most);
        return NULL;
    case COUNT:
        if (parse_count(value, false, key->least, key->most, field))
            return NULL;
        return memory_format("%s takes a whole number from %u to %u, not '%s'", key->name,
                             key->least, key->most, value);
    case CYCLES:
        if (parse_cycles(value, key, field))
            return NULL;
        return memory_format("%s takes a number from %u to %u, not '%s'", key->name, key->least,
                             key->most, value);
    case CACHE:
        return parse_cache(key, value, field);
    case FEATURES:
        return parse_features(value, field);
    default:
        return parse_class(key, value, field);
    }
}

struct reading {
    const char *path;
    struct cpu_description *cpu;
    unsigned depth, line, settings;
    unsigned line_of_key[KEY_COUNT];
};

static char *read_file(const char *path, struct cpu_description *cpu, unsigned depth);

/* A base is an installed CPU, or a path from the folder of the file that names it. */
static char *read_base(const struct reading *reading, const char *name) {
    if (reading->settings)
        return memory_copy_string("base must come before every other key");
    if (reading->depth == DEEPEST_BASE)
        return memory_copy_string("the bases form a loop");
    char *path = cpu_file_installed(name);
    const char *slash = *name == '/' ? NULL : strrchr(reading->path, '/');
    if (!path)
        path = memory_format("%.*s%s", slash ? (int)(slash + 1 - reading->path) : 0, reading->path,
                             name);
    char *problem = read_file(path, reading->cpu, reading->depth + 1);
    free(path);
    return problem;
}

static char *read_setting(struct reading *reading, const char *name, char *value) {
    if (!strcmp(name, "base"))
        return read_base(reading, value);
    const struct key *nearest = KEYS;
    for (const struct key *key = KEYS; key < KEYS + KEY_COUNT; key++) {
        if (strcmp(key->name, name) != 0)
            continue;
        unsigned *line = &reading->line_of_key[key - KEYS];
        if (*line && key->kind != FEATURES)
            return memory_format("%s was already set on line %u", name, *line);
        *line = reading->line;
        return parse_value(key, value, (char *)reading->cpu + key->offset);
    }
    for (const struct key *key = KEYS; key < KEYS + KEY_COUNT; key++)
        if (spelling_distance(name, key->name) < spelling_distance(name, nearest->name))
            nearest = key;
    if (spelling_distance(name, nearest->name) <= 2)
        return memory_format("unknown key '%s'; did you mean %s?", name, nearest->name);
    return memory_format("unknown key '%s'", name);
}

/* Reads up to a line feed or a carriage return, or the two together. Returns -1 at the end. */
static int next_line(FILE *in, char line[LONGEST_LINE + 1]) {
    int length = 0, byte = 0;
    while (length < LONGEST_LINE && (byte = getc(in)) != EOF && byte != '\n' && byte != '\r')
        line[length++] = (char)byte;
    line[length] = 0;
    if (byte == '\r' && (byte = getc(in)) != '\n')
        ungetc(byte, in);
    return byte == EOF && !length ? -1 : length;
}

static char *read_line(struct reading *reading, char *line, int length) {
    if (strlen(line) != (size_t)length)
        return memory_copy_string("this is not UTF-8 or ASCII text");
    if (length == LONGEST_LINE)
        return memory_copy_string("the line is too long");
    if (reading->line == 1 && !strncmp(line, "\xef\xbb\xbf", 3))
        line += 3;
    line[strcspn(line, "#")] = 0;
    char *equals = strchr(line, '=');
    if (!equals)
        return *trim(line) ? memory_copy_string("expected 'key = value'") : NULL;
    *equals = 0;
    char *problem = read_setting(reading, trim(line), trim(equals + 1));
    reading->settings++;
    return problem;
}

/* Older files priced each of these classes as part of another. So a file that sets only that other
 * class sets both. */
static void follow_split_classes(const struct reading *reading) {
    static const enum timing_class splits[][2] = {
        {TIMING_VECTOR_LONG_MULTIPLY, TIMING_VECTOR_MULTIPLY},
        {TIMING_LOAD_FENCE, TIMING_FENCE},
        {TIMING_PAUSE, TIMING_MICROCODE}};
    const unsigned *line_of_class = &reading->line_of_key[KEY_COUNT - TIMING_CLASS_COUNT];
    struct class_cost *classes = reading->cpu->model.classes;
    for (size_t i = 0; i < sizeof splits / sizeof *splits; i++)
        if (!line_of_class[splits[i][0]] && line_of_class[splits[i][1]])
            classes[splits[i][0]] = classes[splits[i][1]];
}

static bool has_set(const struct reading *reading, size_t offset) {
    for (unsigned i = 0; i < KEY_COUNT; i++)
        if (KEYS[i].offset == offset)
            return reading->line_of_key[i];
    return false;
}

/* They also had one forwarding time for loads of all sizes. */
static void follow_split_forwarding(const struct reading *reading) {
    if (has_set(reading, FIELD(model.forward_alike)) &&
        !has_set(reading, FIELD(model.forward_narrow)))
        reading->cpu->model.forward_narrow = reading->cpu->model.forward_alike;
}

static char *read_file(const char *path, struct cpu_description *cpu, unsigned depth) {
    FILE *in = fopen(path, "re");
    if (!in)
        return memory_format("%s: %s", path, strerror(errno));
    struct reading reading = {.path = path, .cpu = cpu, .depth = depth};
    char line[LONGEST_LINE + 1] = "", *problem = NULL;
    for (int length; !problem && (length = next_line(in, line)) >= 0;) {
        reading.line++;
        char *mistake = read_line(&reading, line, length);
        problem = mistake ? memory_format("%s:%u: %s", path, reading.line, mistake) : NULL;
        free(mistake);
    }
    if (!problem && (ferror(in) || !reading.settings))
        problem = memory_format("%s: %s", path, ferror(in) ? strerror(errno) : "it sets nothing");
    fclose(in);
    follow_split_classes(&reading);
    follow_split_forwarding(&reading);

    /* A base's description of itself no longer holds for a file that changes its values, so it is
     * not inherited. */
    const char *slash = strrchr(path, '/');
    if (!reading.line_of_key[0])
        snprintf(cpu->model.name, sizeof cpu->model.name, "%s", slash ? slash + 1 : path);
    if (depth)
        cpu->summary[0] = cpu->measured[0] = 0;
    return problem;
}

char *cpu_file_read(const char *path, struct cpu_description *cpu) {
    *cpu = (struct cpu_description){0};
    cpu_model_default(&cpu->model);
    return read_file(path, cpu, 0);
}

static void write_features(FILE *out, uint64_t features) {
    int column = 0;
    for (unsigned index = 0; identity_feature_name(index); index++) {
        if (!(features >> index & 1))
            continue;
        if (column > 70) {
            fputs("\nfeatures =", out);
            column = 0;
        }
        column += fprintf(out, " %s", identity_feature_name(index));
    }
}

static double in_cycles(uint32_t time) {
    return round(100.0 * time / CPU_CYCLE) / 100;
}

void cpu_file_write(FILE *out, const struct cpu_description *cpu) {
    for (const struct key *key = KEYS; key < KEYS + KEY_COUNT; key++) {
        const void *field = (const char *)cpu + key->offset;
        if (key->heading)
            fprintf(out, "\n# %s\n", key->heading);
        fprintf(out, "%s =", key->name);
        if (key->kind == TEXT) {
            fprintf(out, " %s", (const char *)field);
        } else if (key->kind == COUNT) {
            fprintf(out, " %u", *(const uint32_t *)field);
        } else if (key->kind == CYCLES) {
            fprintf(out, " %g", in_cycles(*(const uint32_t *)field));
        } else if (key->kind == CACHE) {
            const struct cache_shape *cache = field;
            fprintf(out, " %uK %u", cache->size / KIB, cache->ways);
        } else if (key->kind == FEATURES) {
            write_features(out, *(const uint64_t *)field);
        } else {
            const struct class_cost *cost = field;
            fprintf(out, " %g %g %s", in_cycles(cost->latency), in_cycles(cost->interval),
                    UNIT_NAMES[cost->unit]);
        }
        fputc('\n', out);
    }
}
