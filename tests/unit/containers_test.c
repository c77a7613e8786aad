/* The map, the string pool and the sort, against plain arrays and qsort. */
#include "reports/base/map.h"
#include "reports/base/sort.h"
#include "reports/base/string_pool.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static void map_keeps_values_as_it_grows(void **state) {
    (void)state;
    struct map map = {0};
    assert_int_equal(map_get(&map, 0, 0), MAP_ABSENT);
    for (uint32_t i = 0; i < 5000; i++)
        assert_int_equal(map_intern(&map, i / 3, (uint64_t)(i % 3) << 40, i), i);
    for (uint32_t i = 0; i < 5000; i++)
        assert_int_equal(map_intern(&map, i / 3, (uint64_t)(i % 3) << 40, 9999), i);
    map_set(&map, 0, 0, 7);
    assert_int_equal(map_get(&map, 0, 0), 7);
    assert_int_equal(map_get(&map, 0, 1), MAP_ABSENT);
    map_free(&map);
}

static void equal_strings_get_one_number(void **state) {
    (void)state;
    struct string_pool pool = {0};
    assert_int_equal(string_pool_add(&pool, ""), 0);
    const char *first = string_pool_text(&pool, string_pool_add(&pool, "name 0"));
    for (uint32_t round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < 20000; i++) {
            char text[32];
            (void)snprintf(text, sizeof text, "name %u", i);
            assert_int_equal(string_pool_add(&pool, text), i + 1);
        }
    }
    assert_ptr_equal(string_pool_text(&pool, 1), first);
    assert_int_equal(string_pool_add_bytes(&pool, "name 12 and more", 7), 13);
    string_pool_free(&pool);
}

struct item {
    uint64_t key;
    size_t order;
};

static int compare_items(const void *left, const void *right) {
    const struct item *a = left, *b = right;
    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->order, b->order);
}

static void sort_is_stable_and_rank_counts(void **state) {
    (void)state;
    static const uint64_t masks[] = {0, 1, 0xff0, 0xf00000000000f00f, UINT64_MAX};
    srandom(1);
    for (size_t m = 0; m < sizeof masks / sizeof *masks; m++) {
        ARRAY(struct item) sorted = {0}, expected = {0};
        for (size_t i = 0; i < (m % 2 ? 1000 : 10000); i++) { /* many take wider digits */
            struct item item = {((uint64_t)random() << 33 ^ (uint64_t)random()) & masks[m], i};
            ARRAY_PUSH(&sorted, item);
            ARRAY_PUSH(&expected, item);
        }
        ARRAY_SORT_BY_KEY(&sorted);
        ARRAY_SORT(&expected, compare_items);
        assert_memory_equal(sorted.items, expected.items, sorted.count * sizeof(struct item));
        for (size_t i = 0; i < sorted.count; i++) {
            size_t rank = ARRAY_RANK(&sorted, sorted.items[i].key);
            assert_true(rank > i && sorted.items[rank - 1].key == sorted.items[i].key);
            assert_true(rank == sorted.count || sorted.items[rank].key > sorted.items[i].key);
        }
        ARRAY_FREE(&sorted);
        ARRAY_FREE(&expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_keeps_values_as_it_grows),
        cmocka_unit_test(equal_strings_get_one_number),
        cmocka_unit_test(sort_is_stable_and_rank_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
