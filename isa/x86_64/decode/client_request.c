/* Recognises and answers Valgrind's client requests on x86-64. A request rotates rdi by 128 bits in
 * four steps, and then exchanges rbx with itself. Runs in the dispatcher. */
#include "isa/client_request.h"

#include "isa/x86_64/decode/shape.h"

#include <string.h>

#define ROTATE_RDI(bits) 0x48, 0xc1, 0xc7, (bits)

bool isa_may_end_request(const struct isa_traits *instruction) {
    return instruction->ending == ISA_END_EMULATED &&
           shape_of(instruction)->detail == EMULATE_REQUEST;
}

uint64_t isa_request_words(const struct isa_thread *thread, const uint8_t code[ISA_REQUEST_SIZE]) {
    static const uint8_t preamble[] = {ROTATE_RDI(3), ROTATE_RDI(13), ROTATE_RDI(61),
                                       ROTATE_RDI(51)};
    return memcmp(code, preamble, sizeof preamble) ? 0 : thread->registers.general[X86_RAX];
}

void isa_answer_request(struct isa_thread *thread, uint64_t answer) {
    thread->registers.general[X86_RDX] = answer;
}
