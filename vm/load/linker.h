/* Links the runtime and its decoder library without a dynamic loader. A real loader would obey the
 * guest's LD_* variables, and would bring a second libc into the process. */
#pragma once

#include "vm/base/system.h"

#include <elf.h>

/* The start and end of the runtime's own image. Every file must see them as hidden, or the compiler
 * may fetch their addresses from a table that has yet to be relocated. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

/* Nothing that uses a global pointer may run before this. */
void linker_relocate_self(void);
/* Relocates the library that is mapped at base, and hands it to the isa. Returns whether it could.
 */
bool linker_link_decoder(uint64_t base, const Elf64_Dyn *dynamic);
