/* Keeps the objects of a run, and reads their symbols ahead of need; see objects.h.
 *
 * The lock guards every field. An object's symbols belong to the thread that marked it busy. */
#include "reports/builder/objects.h"

#include "reports/base/array.h"
#include "reports/base/check.h"
#include "reports/base/heap.h"
#include "reports/base/helper.h"
#include "reports/base/string_pool.h"
#include "reports/symbols/table_cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    SHORTEST_PAUSE_NS = 2 * 1000 * 1000, /* waking up costs tens of microseconds in a VM */
    LONGEST_PAUSE_NS = 16 * 1000 * 1000,
    NS_PER_SECOND = 1000 * 1000 * 1000,
    NAMES_PER_BATCH = 128,
};

struct object {
    char *path;
    struct symbols_identity identity;
    void *image; /* the vDSO's */
    size_t image_size;
    struct symbols *symbols; /* NULL until they are read */
    bool is_anonymous, is_busy, is_taken;
};

struct watch {
    const struct record *record;
    ARRAY(uint32_t) module_objects;
    uint32_t functions_named;
};

struct objects {
    pthread_mutex_t lock;
    pthread_cond_t has_work, object_is_free;
    struct helper reader;
    bool reads_inlined, is_stopping;
    time_t start_time;
    struct string_pool keys; /* of the objects, whose numbers are one lower */
    ARRAY(struct object *) all;
    size_t first_unread;
    uint64_t ended_instructions; /* of the records that are no longer watched */
    ARRAY(struct watch) watches;
    struct heap_span unpopulated;
};

struct objects *objects_create(bool reads_inlined) {
    struct objects *objects = memory_allocate(1, sizeof *objects);
    pthread_mutex_init(&objects->lock, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&objects->has_work, &monotonic);
    pthread_cond_init(&objects->object_is_free, NULL);
    objects->reads_inlined = reads_inlined;
    objects->start_time = time(NULL);
    return objects;
}

void objects_destroy(struct objects *objects) {
    pthread_mutex_lock(&objects->lock);
    objects->is_stopping = true;
    pthread_cond_signal(&objects->has_work);
    pthread_mutex_unlock(&objects->lock);
    helper_wait(&objects->reader);
    ARRAY_EACH (struct object *, object, &objects->all) {
        symbols_close((*object)->symbols);
        free((*object)->path);
        free((*object)->image);
        free(*object);
    }
    ARRAY_EACH (struct watch, watch, &objects->watches) {
        ARRAY_FREE(&watch->module_objects);
    }
    ARRAY_FREE(&objects->all);
    ARRAY_FREE(&objects->watches);
    string_pool_free(&objects->keys);
    free(objects);
}

static bool is_anonymous(const struct record_module *module) {
    return !record_checked_text(module->path).size;
}

/* Module 0, and any that is out of range, has no file. */
static struct record_module copy_module(const struct record *record, uint32_t index) {
    if (!index || index >= RECORD_MAX_MODULES)
        return (struct record_module){0};
    return RECORD_COPY(record->modules[index]);
}

/* Takes over the key and the path. */
static uint32_t intern(struct objects *objects, char *key, struct object object) {
    uint32_t number = string_pool_add(&objects->keys, key) - 1;
    free(key);
    if (number < objects->all.count) {
        free(object.path);
        return number;
    }
    if (object.image_size)
        object.image =
            memcpy(memory_allocate(object.image_size, 1), object.image, object.image_size);
    ARRAY_PUSH(&objects->all, memory_allocate(1, sizeof object));
    *ARRAY_LAST(&objects->all) = object;
    pthread_cond_signal(&objects->has_work);
    return number;
}

struct symbols_identity objects_identity(const struct record_module *module) {
    struct symbols_identity identity = {
        .inode = module->inode, .file_size = module->file_size, .modified_ns = module->modified_ns};
    if (module->build_id_size <= SYMBOLS_MAX_BUILD_ID) {
        identity.build_id_size = module->build_id_size;
        memcpy(identity.build_id, module->build_id, module->build_id_size);
    }
    return identity;
}

static uint32_t intern_module(struct objects *objects, const struct record *record,
                              struct record_module module) {
    struct record_text image = record_checked_text(module.image);
    struct object object = {
        .path = record_string(record, module.path),
        .identity = objects_identity(&module),
        .image = image.size ? (void *)record_text(record, image) : NULL,
        .image_size = image.size,
    };
    char build_id[2 * SYMBOLS_MAX_BUILD_ID + 1];
    symbols_format_build_id(build_id, object.identity.build_id, object.identity.build_id_size);
    char *key = *build_id ? memory_format("%s %s", build_id, object.path)
                          : memory_format("%" PRIu64 ":%" PRIu64 ":%" PRId64 " %s", module.inode,
                                          module.file_size, module.modified_ns, object.path);
    return intern(objects, key, object);
}

static struct symbols *open_jit_files(const struct objects *objects,
                                      const struct record_file *file) {
    const struct record_header *header = &file->record->header;
    char *dump_path = record_string(file->record, RECORD_COPY(header->jitdump));
    /* File times come from a coarser clock. */
    struct jit_files files = {header->pid, *dump_path ? dump_path : NULL, objects->start_time - 1,
                              header->has_reused_code};
    struct symbols *symbols = symbols_open_jit(&files);
    if (symbols_problem(symbols) && !file->from_exec && file->origin_id) {
        symbols_close(symbols);
        files.pid = header->parent_pid; /* a fork runs inherited code */
        symbols = symbols_open_jit(&files);
    }
    free(dump_path);
    return symbols;
}

static struct symbols *open_anonymous(const struct objects *objects, const struct record_file *file,
                                      const struct record_module *module) {
    if (!module->function_name.size)
        return open_jit_files(objects, file);
    char *name = record_string(file->record, module->function_name);
    struct symbols *symbols = symbols_open_one_function(module->start, module->end, name);
    free(name);
    return symbols;
}

struct object_reference objects_find(struct objects *objects, const struct record_file *file,
                                     uint32_t index) {
    struct record_module module = copy_module(file->record, index);
    struct object_reference found = {0};
    struct symbols *map = is_anonymous(&module) ? open_anonymous(objects, file, &module) : NULL;
    pthread_mutex_lock(&objects->lock);
    if (map) {
        found.object =
            intern(objects, memory_format("record %" PRIu32 " %" PRIu32, file->id, index),
                   (struct object){memory_copy_string(SYMBOLS_ANONYMOUS), .is_anonymous = true,
                                   .is_taken = true});
        symbols_close(objects->all.items[found.object]->symbols);
        objects->all.items[found.object]->symbols = map;
    } else {
        found =
            (struct object_reference){intern_module(objects, file->record, module), module.bias};
    }
    pthread_mutex_unlock(&objects->lock);
    return found;
}

char *objects_name(struct objects *objects, uint32_t number) {
    pthread_mutex_lock(&objects->lock);
    const struct object *object = objects->all.items[number];
    unsigned build = 1;
    bool is_replaced = false;
    for (size_t i = 0; i < objects->all.count && !object->is_anonymous; i++) {
        if (i != number && !strcmp(objects->all.items[i]->path, object->path)) {
            build += i < number;
            is_replaced |= i > number;
        }
    }
    pthread_mutex_unlock(&objects->lock);
    return is_replaced ? memory_format("%s (build %u)", object->path, build)
                       : memory_copy_string(object->path);
}

static void begin_work(struct objects *objects, struct object *object) {
    object->is_busy = true;
    pthread_mutex_unlock(&objects->lock);
}

static void end_work(struct objects *objects, struct object *object) {
    pthread_mutex_lock(&objects->lock);
    object->is_busy = false;
    pthread_cond_signal(&objects->object_is_free);
}

static void read_symbols(struct objects *objects, struct object *object) {
    begin_work(objects, object);
    struct symbols *symbols =
        object->image ? symbols_open_image(object->path, object->image, object->image_size,
                                           objects->reads_inlined)
                      : symbols_open(object->path, &object->identity, objects->reads_inlined);
    end_work(objects, object);
    object->symbols = symbols;
}

/* Returns false if there is none. */
static bool read_next_object(struct objects *objects) {
    while (objects->first_unread < objects->all.count) {
        struct object *object = objects->all.items[objects->first_unread++];
        if (!object->symbols && !object->is_busy) {
            read_symbols(objects, object);
            return true;
        }
    }
    return false;
}

struct symbols *objects_take_symbols(struct objects *objects, uint32_t number) {
    pthread_mutex_lock(&objects->lock);
    struct object *object = number < objects->all.count ? objects->all.items[number] : NULL;
    pthread_mutex_unlock(&objects->lock);
    CHECK(object); /* with the lock free, since saving the profile needs it */
    pthread_mutex_lock(&objects->lock);
    object->is_taken = true;
    while (object->is_busy)
        if (!read_next_object(objects))
            pthread_cond_wait(&objects->object_is_free, &objects->lock);
    if (!object->symbols)
        read_symbols(objects, object);
    pthread_mutex_unlock(&objects->lock);
    return object->symbols;
}

struct symbols *objects_lend(void *context, const char *path,
                             const struct symbols_identity *identity) {
    struct objects *objects = context;
    pthread_mutex_lock(&objects->lock);
    size_t end = objects->all.count;
    for (; end; end--) {
        const struct object *object = objects->all.items[end - 1];
        if (!strcmp(object->path, path) &&
            !memcmp(object->identity.build_id, identity->build_id, identity->build_id_size))
            break;
    }
    pthread_mutex_unlock(&objects->lock);
    return end ? objects_take_symbols(objects, (uint32_t)end - 1) : NULL;
}

void objects_save(struct objects *objects) {
    pthread_mutex_lock(&objects->lock);
    for (size_t i = 0; i < objects->all.count; i++) {
        struct object *object = objects->all.items[i];
        if (!object->is_taken || object->is_busy || !object->symbols)
            continue;
        begin_work(objects, object);
        symbols_save(object->symbols);
        end_work(objects, object);
    }
    pthread_mutex_unlock(&objects->lock);
    table_cache_trim();
}

static void notice_modules(struct objects *objects, struct watch *watch) {
    const struct record *record = watch->record;
    uint32_t count = record_published(&record->header.module_count, RECORD_MAX_MODULES);
    for (uint32_t i = (uint32_t)watch->module_objects.count; i < count; i++) {
        struct record_module module = copy_module(record, i);
        ARRAY_PUSH(&watch->module_objects,
                   is_anonymous(&module) ? UINT32_MAX : intern_module(objects, record, module));
    }
}

static void wait_until_free(struct objects *objects, const struct object *object) {
    while (object->is_busy)
        pthread_cond_wait(&objects->object_is_free, &objects->lock);
}

void objects_read_inode(struct objects *objects, uint64_t inode) {
    pthread_mutex_lock(&objects->lock);
    ARRAY_EACH (struct watch, watch, &objects->watches) {
        notice_modules(objects, watch);
    }
    for (size_t i = 0; i < objects->all.count; i++) {
        struct object *object = objects->all.items[i];
        if (object->identity.inode != inode || object->is_anonymous)
            continue;
        wait_until_free(objects, object);
        if (!object->symbols)
            read_symbols(objects, object);
    }
    pthread_mutex_unlock(&objects->lock);
}

void objects_read_descriptor(struct objects *objects, const struct record *record, uint32_t index,
                             int fd) {
    struct record_module module = copy_module(record, index);
    pthread_mutex_lock(&objects->lock);
    uint32_t number = intern_module(objects, record, module);
    struct object *object = objects->all.items[number];
    wait_until_free(objects, object);
    /* The background thread may have looked for the file already, in vain. */
    if (!object->symbols || (symbols_problem(object->symbols) && !object->is_taken)) {
        begin_work(objects, object);
        struct symbols *symbols =
            symbols_open_descriptor(fd, object->path, &object->identity, objects->reads_inlined);
        end_work(objects, object);
        symbols_close(object->symbols);
        object->symbols = symbols;
    } else {
        close(fd);
    }
    pthread_mutex_unlock(&objects->lock);
}

/* Demangles the next few functions that were called and decodes their lines, as far as they lie in
 * one module. The watch may be gone afterwards. Returns false if there are none. */
static bool name_next_functions(struct objects *objects, struct watch *watch) {
    const struct record *record = watch->record;
    uint32_t count = record_published(&record->header.function_count, RECORD_MAX_FUNCTIONS);
    if (watch->functions_named >= count)
        return false;
    uint32_t module = RECORD_COPY(record->functions[watch->functions_named].module);
    if (module >= watch->module_objects.count)
        return false;
    uint64_t addresses[NAMES_PER_BATCH];
    size_t batch = 0;
    while (batch < NAMES_PER_BATCH && watch->functions_named < count &&
           record->functions[watch->functions_named].module == module)
        addresses[batch++] =
            record->functions[watch->functions_named++].address - record->modules[module].bias;
    uint32_t number = watch->module_objects.items[module];
    struct object *object = number == UINT32_MAX ? NULL : objects->all.items[number];
    if (object && object->symbols && !object->is_taken && !object->is_busy) {
        begin_work(objects, object);
        for (size_t i = 0; i < batch; i++) {
            symbols_function(object->symbols, addresses[i]);
            symbols_inlined_rows(object->symbols, addresses[i]);
        }
        end_work(objects, object);
    }
    return true;
}

static uint64_t instructions_so_far(const struct record *record) {
    uint64_t sum = 0;
    for (uint32_t i = 0, count = record_thread_count(record); i < count; i++)
        sum += RECORD_COPY(record->threads[i].totals[EVENT_IR]);
    return sum;
}

static bool awaits_inlining(const struct object *object) {
    return object->symbols && !object->is_busy && !object->is_taken &&
           symbols_has_deferred(object->symbols);
}

/* Also reads the inlined calls of the object's functions that have been named already. */
static void read_deferred(struct objects *objects, uint32_t number) {
    ARRAY(uint64_t) addresses = {0};
    ARRAY_EACH (const struct watch, watch, &objects->watches) {
        for (uint32_t i = 0; i < watch->functions_named; i++) {
            struct record_function function = RECORD_COPY(watch->record->functions[i]);
            if (function.module < watch->module_objects.count &&
                watch->module_objects.items[function.module] == number)
                ARRAY_PUSH(&addresses,
                           function.address - watch->record->modules[function.module].bias);
        }
    }
    struct object *object = objects->all.items[number];
    begin_work(objects, object);
    symbols_read_deferred(object->symbols);
    ARRAY_EACH (const uint64_t, address, &addresses)
        symbols_inlined_rows(object->symbols, *address);
    end_work(objects, object);
    ARRAY_FREE(&addresses);
}

/* Reads the inlined functions of one object that the run has become long enough for. This only
 * saves time later: the builder decides by the exact count. Returns false if there is none. */
static bool read_next_deferred(struct objects *objects) {
    size_t next = 0;
    while (next < objects->all.count && !awaits_inlining(objects->all.items[next]))
        next++;
    uint64_t instructions = objects->ended_instructions;
    for (size_t i = 0; next < objects->all.count && i < objects->watches.count; i++)
        instructions += instructions_so_far(objects->watches.items[i].record);
    for (; next < objects->all.count; next++) {
        struct object *object = objects->all.items[next];
        if (!awaits_inlining(object) || !symbols_is_worth_inlining(object->symbols, instructions))
            continue;
        read_deferred(objects, (uint32_t)next);
        return true;
    }
    return false;
}

/* Plans for the memory that the record's profile will take until it is written. */
static void expect_profile(struct objects *objects, const struct record *record) {
    enum { BYTES_PER_INSTRUCTION = 40, BYTES_PER_ARC = 150 };
    size_t instructions =
        record_published(&record->header.instruction_count, RECORD_MAX_INSTRUCTIONS);
    size_t arcs = record_published(&record->header.arc_count, RECORD_MAX_ARCS);
    if (heap_expect(instructions * BYTES_PER_INSTRUCTION + arcs * BYTES_PER_ARC,
                    &objects->unpopulated))
        pthread_cond_signal(&objects->has_work);
}

/* Returns false if there is nothing to populate. */
static bool populate_heap(struct objects *objects) {
    struct heap_span span = objects->unpopulated;
    if (!span.start)
        return false;
    objects->unpopulated = (struct heap_span){0};
    pthread_mutex_unlock(&objects->lock);
    heap_populate(span);
    pthread_mutex_lock(&objects->lock);
    return true;
}

static bool do_some_work(struct objects *objects) {
    ARRAY_EACH (struct watch, watch, &objects->watches) {
        notice_modules(objects, watch);
    }
    if (read_next_object(objects))
        return true;
    ARRAY_EACH (struct watch, watch, &objects->watches) {
        if (name_next_functions(objects, watch))
            return true;
        expect_profile(objects, watch->record);
    }
    return read_next_deferred(objects) || populate_heap(objects);
}

/* The runtime does not announce new entries, so this polls, and pauses longer each time that it
 * finds nothing to do. */
static void work_in_background(void *argument) {
    struct objects *objects = argument;
    pthread_mutex_lock(&objects->lock);
    for (long pause = SHORTEST_PAUSE_NS; !objects->is_stopping;) {
        if (do_some_work(objects)) {
            pause = SHORTEST_PAUSE_NS;
            continue;
        }
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += (until.tv_nsec + pause) / NS_PER_SECOND;
        until.tv_nsec = (until.tv_nsec + pause) % NS_PER_SECOND;
        if (!pthread_cond_timedwait(&objects->has_work, &objects->lock, &until))
            pause = SHORTEST_PAUSE_NS;
        else if (pause < LONGEST_PAUSE_NS)
            pause *= 2;
    }
    pthread_mutex_unlock(&objects->lock);
}

void objects_watch(struct objects *objects, const struct record *record) {
    pthread_mutex_lock(&objects->lock);
    ARRAY_PUSH(&objects->watches, (struct watch){.record = record});
    pthread_cond_signal(&objects->has_work);
    pthread_mutex_unlock(&objects->lock);
    if (objects->reader.has_thread)
        return;
    heap_favour_speed();
    /* Without a thread, symbols are read when they are taken. */
    helper_start(&objects->reader, work_in_background, objects);
}

void objects_forget(struct objects *objects, const struct record *record) {
    pthread_mutex_lock(&objects->lock);
    ARRAY_EACH (struct watch, watch, &objects->watches) {
        if (watch->record == record) {
            expect_profile(objects, record);
            objects->ended_instructions += instructions_so_far(record);
            ARRAY_FREE(&watch->module_objects);
            *watch = objects->watches.items[--objects->watches.count];
            break;
        }
    }
    pthread_mutex_unlock(&objects->lock);
}
