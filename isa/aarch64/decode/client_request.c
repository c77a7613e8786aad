/* Recognises and answers Valgrind's client requests on AArch64. A request rotates x12 by 128 bits
 * in four steps, and then combines x10 with itself. Runs in the dispatcher. */
#include "isa/client_request.h"

#include "isa/aarch64/decode/shape.h"

#include <string.h>

#define ROTATE_X12(bits) (0x93cc018c | (bits) << 10)

bool isa_may_end_request(const struct isa_traits *instruction) {
    return shape_of(instruction)->emulation == EMULATE_REQUEST;
}

uint64_t isa_request_words(const struct isa_thread *thread, const uint8_t code[ISA_REQUEST_SIZE]) {
    static const uint32_t preamble[] = {ROTATE_X12(3), ROTATE_X12(13), ROTATE_X12(51),
                                        ROTATE_X12(61)};
    return memcmp(code, preamble, sizeof preamble) ? 0 : thread->registers.general[4];
}

void isa_answer_request(struct isa_thread *thread, uint64_t answer) {
    thread->registers.general[3] = answer;
}
