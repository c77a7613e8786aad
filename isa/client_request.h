/* Valgrind's client requests: a sequence of instructions that does nothing on a real processor,
 * and that points a tool to a code and five arguments. Its last instruction is emulated. */
#pragma once

#include "isa/isa.h"

enum { ISA_REQUEST_WORDS = 6 };

bool isa_may_end_request(const struct isa_traits *instruction);

/* Given the bytes before thread->pc, returns the address of the words, or 0 if it is no request. */
uint64_t isa_request_words(const struct isa_thread *thread, const uint8_t code[ISA_REQUEST_SIZE]);

/* Without an answer, the program gets the default that it gave. */
void isa_answer_request(struct isa_thread *thread, uint64_t answer);
