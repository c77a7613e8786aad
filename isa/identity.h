/* What a program learns when it asks the CPU what it is. The command works the answers out
 * (isa/host/identity.h), and the runtime only looks them up. */
#pragma once

#include <stdint.h>

enum { ISA_MAX_ANSWERS = 64 };

struct cache_shape {
    uint32_t size; /* in bytes; 0 if there is none */
    uint32_t ways;
};

/* All zero shows the host as it is. Only the first field means anything outside isa/. */
struct isa_identity {
    uint32_t answer_count;
    uint32_t capabilities;      /* for AT_HWCAP */
    uint64_t more_capabilities; /* for AT_HWCAP2 */
    uint64_t state_mask;        /* the register state that the program is told of */
    struct isa_answer {
        uint32_t question, detail, detail_mask;
        uint32_t words[4];
    } answers[ISA_MAX_ANSWERS];
};

/* The words of a pinned CPU's answer: all zero for a question that it does not know. */
static inline const uint32_t *isa_identity_answer(const struct isa_identity *identity,
                                                  uint32_t question, uint32_t detail) {
    static const uint32_t nothing[4];
    for (uint32_t i = 0; i < identity->answer_count; i++) {
        const struct isa_answer *answer = &identity->answers[i];
        if (answer->question == question && answer->detail == (detail & answer->detail_mask))
            return answer->words;
    }
    return nothing;
}
