/* A growable array of any type. A zeroed one is empty; the macros take a pointer to it.
 *
 *     ARRAY(struct point) points = {0};
 *     ARRAY_PUSH(&points, (struct point){1, 2});
 *     ARRAY_EACH(struct point, point, &points) draw(point);
 *     ARRAY_FREE(&points);
 *
 * The macros evaluate the array more than once, and growing it moves the items. */
#pragma once

#include "reports/base/memory.h"

#include <stdlib.h>

/* The number of items in a plain C array. */
#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

#define ARRAY(type)             \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

static inline void *array_reserve(void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    *capacity = needed > 2 * *capacity + 8 ? needed : 2 * *capacity + 8;
    return memory_resize(items, *capacity, size);
}

static inline void array_sort(void *items, size_t count, size_t size,
                              int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}

/* Makes room for that many more items. */
#define ARRAY_RESERVE(array, more)                                                               \
    ((array)->items = array_reserve((array)->items, &(array)->capacity, (array)->count + (more), \
                                    sizeof(__typeof__(*(array)->items))))

#define ARRAY_PUSH(array, ...)                                                              \
    ((void)ARRAY_RESERVE(array, 1), (void)((array)->items[(array)->count] = (__VA_ARGS__)), \
     (void)(array)->count++)

#define ARRAY_LAST(array) ((array)->items[(array)->count - 1])

#define ARRAY_EACH(type, item, array)               \
    for (__typeof__(type) *(item) = (array)->items; \
         (item) && (item) < (array)->items + (array)->count; (item)++)

#define ARRAY_SORT(array, compare) \
    array_sort((array)->items, (array)->count, sizeof(__typeof__(*(array)->items)), compare)

#define ARRAY_FREE(array) \
    (free((array)->items), (array)->items = NULL, (void)((array)->count = (array)->capacity = 0))

/* Gives -1, 0 or 1, for comparison functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
