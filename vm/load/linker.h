/* Links the runtime and its decoder library without a dynamic loader. A real loader would obey the
 * guest's LD_* variables, and would bring a second libc into the process. */
#pragma once

#include "vm/base/system.h"

#include <elf.h>

/* Nothing that uses a global pointer may run before this. */
void linker_relocate_self(void);
/* Relocates the library that is mapped at base, and hands it to the isa. Returns whether it could.
 */
bool linker_link_decoder(uint64_t base, const Elf64_Dyn *dynamic);
