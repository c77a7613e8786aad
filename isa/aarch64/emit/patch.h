/* The two kinds of site that isa_patch_jump takes: a jump's address, and a veneer's plus one. */
#pragma once

#include "isa/aarch64/emit/pool.h"

static inline uint8_t *site_of_veneer(struct veneer *veneer) {
    return (uint8_t *)veneer + 1;
}

/* Or NULL. */
static inline struct veneer *veneer_at(uint8_t *site) {
    return (uintptr_t)site % 2 ? (struct veneer *)(site - 1) : NULL;
}
