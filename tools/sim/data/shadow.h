/* The shadow: which datum each address of the guest belongs to. A heap block lies on top of the
 * area (areas.h) that holds it. May run on the probe stack. */
#pragma once

#include "tools/sim/data/state.h"

struct shadow_page {
    uint32_t heap;    /* see shadow.c */
    uint32_t area;    /* a copy of what areas_find says, or 0 until that has been asked */
    uint32_t sharing; /* see coherence.c */
};

/* A real page is one or more of the shadow's. */
enum { SHADOW_PAGE = ISA_SMALLEST_PAGE, PAGE_LINES = SHADOW_PAGE / LINE_SIZE };
#define SHADOW_SHARED (UINT32_C(1) << 31)

void shadow_init(void);
struct shadow_page *shadow_page(uint64_t address);

uint32_t shadow_datum(uint64_t address);
/* Returns the datum of the whole line if that is plain to see. Otherwise it returns 0, and gives
 * each granule's datum, or 0 where a granule has several. */
uint32_t shadow_line(uint64_t line, uint32_t granules[LINE_GRANULES]);

/* Heap blocks are marked with a label, which is a short name for their datum. Returns 0 if the
 * labels have run out. */
uint16_t shadow_label(uint32_t datum);
bool shadow_is_short_of_labels(void);
void shadow_add_block(uint64_t start, uint64_t size, uint16_t label);
/* Removing a block takes two steps, between which it still has its datum. The first returns its
 * label, or 0 if no block starts here. The second returns where it ended. */
uint16_t shadow_open_block(uint64_t start);
uint64_t shadow_remove_block(uint64_t start, uint16_t label);
/* Undoes the first step. */
void shadow_keep_block(uint64_t start, uint16_t label);

/* With sim.lock. Forgets all about these pages. */
void shadow_drop(uint64_t start, uint64_t end);

/* A page that threads share has a word for each line. The first needs sim.lock. */
uint32_t shadow_new_directory(void);
uint64_t *shadow_directory(uint32_t sharing);
