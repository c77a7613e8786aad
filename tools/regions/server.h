/* The collector's end of tools/protocol/regions.h: tells the runtime which functions match,
 * has dumps written, and answers simprof control. */
#pragma once

#include "reports/builder/builder.h"
#include "tools/collector/collector.h"
#include "tools/regions/patterns.h"

#include <stdio.h>

struct region_server {
    struct patterns patterns;
    struct builder *builder;

    void *context;
    /* Returns the name of what it wrote, allocated, or NULL if it could not. */
    char *(*dump)(void *context, const struct record_file *file, const char *trigger);
    /* These may be NULL. The process waits for each. */
    void (*zeroed)(void *context, const struct record_file *file);
    void (*exiting)(void *context, const struct record_file *file);
    /* The record is NULL for a vfork child, which has none of its own. */
    bool (*may_follow)(void *context, const struct record_file *replaced, const char *path);

    struct collector *collector;
    struct string_pool families;
    /* What the patterns were tried on: the objects, and the names of regions and Python functions.
     */
    ARRAY(struct symbols *) tried_objects;
    struct string_pool tried_names;
};

void region_server_attach(struct region_server *server, struct collector *collector);

/* Says which patterns matched nothing in the whole run, and which names come nearest. */
void region_server_warn(const struct region_server *server);

/* For control.c. The name lasts until the next call. */
const char *region_server_name(struct region_server *server, const struct record_file *file,
                               struct tally_place function);
void region_server_zero(struct region_server *server, const struct record_file *file);

/* Carries out one of the CONTROL operations on a process. Returns whether it could. */
bool control_serve(struct region_server *server, const struct record_file *file,
                   const struct region_request *request, FILE *out);
