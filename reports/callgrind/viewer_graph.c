/* Gives functions the names that viewers need, and takes them back; see viewer_graph.h. */
#include "reports/callgrind/viewer_graph.h"

#include "reports/base/helper.h"
#include "reports/base/text.h"

#include <string.h>

#define MODULE_NAME "<module>"
#define MODULE_MARK " [module]"
#define PLACE_MARK " [in "

enum { MANY_FUNCTIONS = 2000 }; /* worth a second thread */

/* The ways to tell functions apart, from the briefest. */
enum detail { DETAIL_NONE, DETAIL_BRIEF, DETAIL_PATHS };

struct namer {
    const struct profile *profile;
    struct viewer_name *names;
    uint32_t python_object, module_name; /* strings of the profile, or 0 */
    struct map packages;                 /* the folders whose __init__.py ran, by number in texts */
    struct string_pool texts;
    uint32_t *base_names; /* by string of the profile: a number in texts, plus one */
};

static size_t length_without(const char *text, size_t length, const char *ending) {
    size_t size = strlen(ending);
    return length >= size && !memcmp(text + length - size, ending, size) ? length - size : length;
}

/* Returns where a name's last mark begins, or NULL if it ends in none. */
static const char *last_mark(const char *name) {
    size_t length = strlen(name);
    const char *bracket = length && name[length - 1] == ']' ? strrchr(name, '[') : NULL;
    if (!bracket || bracket == name)
        return NULL;
    const char *mark = bracket - 1;
    return !strcmp(mark, VIEWER_CUT_MARK) || !strcmp(mark, MODULE_MARK) ||
                   !strncmp(mark, PLACE_MARK, strlen(PLACE_MARK))
               ? mark
               : NULL;
}

const char *viewer_true_name(char *name) {
    name[length_without(name, strlen(name), VIEWER_CUT_MARK)] = 0;
    const char *mark = last_mark(name);
    if (mark && !strcmp(mark, MODULE_MARK))
        return MODULE_NAME;
    if (mark)
        name[mark - name] = 0;
    return name;
}

static void replace_all(char *text, char from, char to) {
    while ((text = strchr(text, from)))
        *text = to;
}

static void find_python(struct namer *namer) {
    const struct profile *profile = namer->profile;
    uint32_t last_object = 0;
    ARRAY_EACH (const struct profile_function, function, &profile->functions) {
        if (function->object != last_object &&
            !strcmp(profile_text(profile, function->object), PYTHON_OBJECT_NAME))
            namer->python_object = function->object;
        last_object = function->object;
        if (!function->object || function->object != namer->python_object)
            continue;
        if (!strcmp(profile_text(profile, function->name), MODULE_NAME))
            namer->module_name = function->name;
        const char *file = profile_text(profile, function->file);
        size_t length = strlen(file), folder = length_without(file, length, "/__init__.py");
        if (folder < length)
            map_set(&namer->packages, string_pool_add_bytes(&namer->texts, file, folder), 0, 0);
    }
}

static bool is_package(struct namer *namer, const char *folder, size_t length) {
    uint32_t number = string_pool_add_bytes(&namer->texts, folder, length);
    return map_get(&namer->packages, number, 0) != MAP_ABSENT;
}

/* Returns the part of a Python file's path that its module's name is made from. The profile may be
 * from another machine, so the folders are judged by their names and by what ran in them. */
static const char *path_in_library(struct namer *namer, const char *file) {
    const char *start = NULL;
    for (const char *at = file; (at = strchr(at, '/')); at++)
        if (!strncmp(at, "/site-packages/", strlen("/site-packages/")) ||
            !strncmp(at, "/dist-packages/", strlen("/dist-packages/")) ||
            !strncmp(at, "/python3.", strlen("/python3.")))
            start = strchr(at + 1, '/');
    if (start)
        return start + 1;
    for (start = text_base_name(file);
         start > file && is_package(namer, file, (size_t)(start - 1 - file));) {
        const char *slash = memrchr(file, '/', (size_t)(start - 1 - file));
        start = slash ? slash + 1 : file;
    }
    return start;
}

/* Returns a Python file's module name, allocated. */
static char *dotted_name(struct namer *namer, const char *file) {
    if (!strncmp(file, "<frozen ", strlen("<frozen "))) {
        file += strlen("<frozen ");
        return memory_format("%.*s", (int)length_without(file, strlen(file), ">"), file);
    }
    const char *path = path_in_library(namer, file);
    size_t length = length_without(path, length_without(path, strlen(path), ".py"), "/__init__");
    char *name = memory_format("%.*s", (int)length, path);
    replace_all(name, '/', '.');
    return name;
}

/* Returns the last folder of a path and what follows it. */
static const char *path_ending(const char *path) {
    const char *base = text_base_name(path);
    const char *slash = base > path ? memrchr(path, '/', (size_t)(base - 1 - path)) : NULL;
    return slash ? slash + 1 : path;
}

static char *describe_place(struct namer *namer, struct profile_function function,
                            enum detail detail) {
    const char *file = profile_text(namer->profile, function.file);
    const char *object = profile_text(namer->profile, function.object);
    if (function.object && function.object == namer->python_object)
        return detail == DETAIL_PATHS ? memory_copy_string(file) : dotted_name(namer, file);
    if (detail == DETAIL_PATHS)
        return memory_format("%s%s%s", object, *object && *file ? ": " : "", file);
    return memory_copy_string(path_ending(*file ? file : object));
}

static void name_function(struct namer *namer, uint32_t index, enum detail detail) {
    struct profile_function function = namer->profile->functions.items[index];
    const char *file = profile_text(namer->profile, function.file);
    /* Text that was run with exec or -c has a file such as "<string>", and is no module. */
    bool is_module = function.name && function.name == namer->module_name &&
                     function.object == namer->python_object && *file &&
                     (*file != '<' || !strncmp(file, "<frozen ", strlen("<frozen ")));
    /* A name that ends in a mark by chance gets another, for the reader to take off. */
    if (!is_module && detail == DETAIL_NONE &&
        !last_mark(profile_text(namer->profile, function.name)))
        return;
    struct viewer_name *name = &namer->names[index];
    free(name->replacement);
    free(name->ending);
    char *place = describe_place(namer, function, detail);
    if (is_module) {
        *name = (struct viewer_name){place, memory_copy_string(MODULE_MARK)};
        return;
    }
    replace_all(place, '[', '(');
    replace_all(place, ']', ')');
    *name = (struct viewer_name){NULL, memory_format(PLACE_MARK "%s]", place)};
    free(place);
}

static uint64_t base_name_of(struct namer *namer, uint32_t path) {
    if (!namer->base_names[path])
        namer->base_names[path] =
            string_pool_add(&namer->texts, text_base_name(profile_text(namer->profile, path))) + 1;
    return namer->base_names[path];
}

/* Gives more detail to the functions that KCachegrind would merge. Returns whether there were any.
 */
static bool tell_apart(struct namer *namer, enum detail detail) {
    const struct profile *profile = namer->profile;
    struct map first_by_key = {0};
    bool *is_alike = memory_allocate(profile->functions.count + 1, sizeof *is_alike), any = false;
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        struct profile_function function = profile->functions.items[i];
        struct viewer_name name = namer->names[i];
        const char *place = name.replacement ? name.replacement : name.ending;
        uint64_t place_number = place ? string_pool_add(&namer->texts, place) : 0;
        uint32_t first = map_intern(
            &first_by_key, place_number << 32 | function.name,
            base_name_of(namer, function.file) << 32 | base_name_of(namer, function.object), i);
        if (first != i)
            any = is_alike[first] = is_alike[i] = true;
    }
    for (uint32_t i = 0; i < profile->functions.count; i++)
        if (is_alike[i])
            name_function(namer, i, detail);
    free(is_alike);
    map_free(&first_by_key);
    return any;
}

static struct viewer_name *make_names(const struct profile *profile) {
    struct namer namer = {
        .profile = profile,
        .names = memory_allocate(profile->functions.count + 1, sizeof(struct viewer_name)),
        .base_names = memory_allocate(profile->strings.texts.count + 1, sizeof(uint32_t))};
    find_python(&namer);
    for (uint32_t i = 0; i < profile->functions.count; i++)
        name_function(&namer, i, DETAIL_NONE);
    /* Modules have their brief names already, so for them the first round changes nothing. */
    if (tell_apart(&namer, DETAIL_BRIEF))
        tell_apart(&namer, DETAIL_PATHS);
    map_free(&namer.packages);
    string_pool_free(&namer.texts);
    free(namer.base_names);
    return namer.names;
}

struct naming_job {
    const struct profile *profile;
    struct viewer_name *names;
};

static void run_naming_job(void *context) {
    struct naming_job *job = context;
    job->names = make_names(job->profile);
}

struct viewer_graph *viewer_graph_create(const struct profile *profile,
                                         const struct profile_part *only) {
    if (!profile->outermost_calls)
        return NULL;
    struct viewer_graph *graph = memory_allocate(1, sizeof *graph);
    struct naming_job job = {.profile = profile};
    struct helper helper;
    helper_start_if(profile->functions.count > MANY_FUNCTIONS, &helper, run_naming_job, &job);
    cycle_cuts_find(&graph->cuts, profile, only);
    helper_wait(&helper);
    graph->names = job.names;
    graph->function_count = profile->functions.count;
    return graph;
}

void viewer_graph_destroy(struct viewer_graph *graph) {
    if (!graph)
        return;
    for (size_t i = 0; i < graph->function_count; i++) {
        free(graph->names[i].replacement);
        free(graph->names[i].ending);
    }
    free(graph->names);
    cycle_cuts_free(&graph->cuts);
    free(graph);
}
