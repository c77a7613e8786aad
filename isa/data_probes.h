/* The probes of --data, which say what data each access touches. Other code has none of them.
 *
 * A datum is a variable, or all heap blocks from one place, or the like. A thread keeps a
 * direct-mapped table of lines, which gives each granule of 8 bytes the code of its datum. A probe
 * looks the code up, and counts in the slot that belongs to its site and that code. If the table
 * lacks the line or the slot is another's, it calls the data hook instead, which does both in C.
 *
 * A granule holds its code XORed with the upper bits of its address. A wrong line therefore yields
 * a code that no slot has, and one compare checks both tables. A line that may only be read has
 * other codes than one that may be written, and the tool never gives those a slot for a write. */
#pragma once

#include "isa/isa.h"

enum {
    DATA_LINES = 4096,
    DATA_GRANULE_SHIFT = 3,
    DATA_GRANULES = DATA_LINES << (LINE_SHIFT - DATA_GRANULE_SHIFT),
    DATA_TAG_SHIFT = 18,
    DATA_SITE_BITS = 15, /* the low bits of a site's number move its slots along */
    DATA_SLOTS = (1 << 16) + (1 << DATA_SITE_BITS),
};

_Static_assert(DATA_LINES << LINE_SHIFT == 1 << DATA_TAG_SHIFT, "a tag is the rest of an address");

/* This lies in the thread's bank, so that the counts outlive the process. */
struct isa_data_tables {
    struct isa_data_slot {
        uint32_t key;
        uint32_t pair; /* the tool's */
    } slots[DATA_SLOTS];
    uint64_t counts[DATA_SLOTS];
    uint64_t address;                     /* of the latest access that had a DATA_PROBE_MOVING */
    uint64_t return_from;                 /* a return with this stack pointer calls the hook */
    uint64_t stack_pointer, arguments[4]; /* of the latest function whose entry called it */
    /* The low half of each line that the thread may read, and of each that it may write. */
    _Alignas(64) uint32_t readable[DATA_LINES];
    uint32_t writable[DATA_LINES];
    uint32_t granules[DATA_GRANULES];
};

static inline uint32_t data_tag(uint64_t address) {
    return (uint32_t)(address >> DATA_TAG_SHIFT);
}

static inline uint32_t data_slot_index(uint32_t site, uint32_t code) {
    return site % (1 << DATA_SITE_BITS) + (uint16_t)code;
}

/* A slot's key is its code XORed with this, which tells apart the sites that share slots. Codes
 * have their top bit set, and this has not. */
static inline uint32_t data_site_salt(uint32_t site) {
    return (site >> DATA_SITE_BITS) * 0x2c1b3c6d & INT32_MAX;
}

/* The hook's `site` is a number of the tool's, shifted left, plus one of these. */
enum data_probe {
    DATA_PROBE_NONE,
    DATA_PROBE_MOVING, /* counts an access, as above */
    DATA_PROBE_FIXED,  /* only checks that a constant address is readable, or writable */
    DATA_PROBE_ENTRY,  /* always calls the hook, with the function's arguments noted */
    DATA_PROBE_RETURN, /* see return_from; the hook's `first` is the function's result */
    DATA_PROBE_BITS = 3,
};

struct isa_data_plan {
    uint32_t tables; /* bank offset */
    uint32_t entry;  /* if not 0, the number for a DATA_PROBE_ENTRY before the block */
    struct isa_data_access {
        uint32_t site;
        uint8_t probe; /* enum data_probe */
        bool writes;
    } accesses[ISA_MAX_BLOCK][ISA_MAX_ACCESSES];
};

/* What translation can tell about the address of an access. */
struct isa_address_form {
    enum { ADDRESS_MOVING, ADDRESS_FIXED, ADDRESS_STACK, ADDRESS_THREAD_LOCAL } kind;
    /* A moving address that is a register plus the offset has a number for that register here, and
     * any other has 0. An access is only ever covered by others with the same base. */
    uint8_t base;
    int64_t offset;  /* or the whole of a fixed address */
    bool moves_base; /* the offset is then from the register's new value */
};

enum { ISA_ADDRESS_BASES = 32 };

struct isa_address_form isa_address_form(const struct isa_instruction *instruction,
                                         unsigned access);
