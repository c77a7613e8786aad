/* Reads what Go's runtime and C++ compilers keep about a coroutine; see coroutines.h. A register
 * that is read through may hold anything, so each site that fails its test is remembered.
 *
 * Runs in the dispatcher. */
#include "tools/sim/calls/coroutines.h"

#include "tools/sim/calls/sites.h"
#include "vm/load/elf_symbols.h"
#include "vm/load/module.h"

static bool read_object(void *to, uint64_t address, size_t size) {
    enum { LOWEST_OBJECT = 1 << 16 };
    return address >= LOWEST_OBJECT && address < ISA_ADDRESS_LIMIT &&
           address % sizeof(uint64_t) == 0 && vm_read(to, address, size);
}

/* The start of Go's runtime.g. Every compiled function depends on this layout. */
struct go_descriptor {
    uint64_t low, high; /* of the stack */
    uint64_t guard;     /* a little above `low`, or a small negative number that asks for a stop */
};

static bool describes_stack(const struct go_descriptor *g, uint64_t stack_pointer) {
    enum { SMALLEST_STACK = 2048, LARGEST_GUARD = 1 << 13 };
    uint64_t size = g->high - g->low;
    return stack_pointer - g->low < size && size >= SMALLEST_STACK && !(size & (size - 1)) &&
           ((g->guard - g->low - 1 < LARGEST_GUARD && g->guard < g->high) ||
            ~g->guard < LARGEST_GUARD);
}

struct goroutine coroutines_find_goroutine(const struct sim_thread *self, struct vm_place site) {
    enum { ROOM_AT_START = 56 }; /* for a return address, and a few words that Go leaves free */
    const struct isa_registers *registers = &self->vm->cpu.registers;
    enum site_fact fact = sites_fact(site);
    uint64_t name = isa_goroutine(registers), stack_pointer = isa_stack_pointer(registers);
    struct go_descriptor g;
    bool is_found =
        fact != SITE_PLAIN && read_object(&g, name, sizeof g) && describes_stack(&g, stack_pointer);
    if (fact == SITE_UNKNOWN)
        sites_note(site, is_found ? SITE_RESUMES_GOROUTINE : SITE_PLAIN);
    return is_found ? (struct goroutine){name, g.high - stack_pointer <= ROOM_AT_START}
                    : (struct goroutine){0};
}

/* gcc names a coroutine's body f.actor, and clang f.resume. Either may add further suffixes. */
static bool is_body_name(const char *name) {
    for (; *name; name++)
        if (after_prefix(name, ".actor") || after_prefix(name, ".resume"))
            return true;
    return false;
}

/* Without symbols, any function of a C++ program has to do. C++ seldom keeps the address of code in
 * an object's first word for another purpose, but C often does. */
static bool may_be_in_body(struct vm_place site) {
    const struct module *module = module_with_id(site.module);
    if (!module)
        return false;
    struct elf_symbols symbols = elf_symbols_of(&module->view);
    for (const Elf64_Sym *symbol = symbols.items; symbol < symbols.items + symbols.count;
         symbol++) {
        if (symbol->st_name >= symbols.names_size)
            continue;
        const char *name = symbols.names + symbol->st_name;
        if (symbols.is_full ? site.address - module->bias - symbol->st_value < symbol->st_size &&
                                  is_body_name(name)
                            : !strcmp(name, "__gxx_personality_v0"))
            return true;
    }
    return false;
}

bool coroutines_is_transfer(const struct sim_thread *self, const struct vm_transfer *transfer) {
    const struct isa_registers *registers = &self->vm->cpu.registers;
    if (transfer->ending != ISA_END_INDIRECT_JUMP || !tracks_costs() ||
        self->bank->top->stack_pointer != isa_stack_pointer(registers))
        return false;
    enum site_fact fact = sites_fact(transfer->site);
    if (fact == SITE_UNKNOWN) {
        /* The body's argument is the coroutine's state, which starts with the body's address. */
        uint64_t body;
        fact = read_object(&body, isa_argument(registers, 0), sizeof body) &&
                       body == transfer->target && may_be_in_body(transfer->site)
                   ? SITE_RESUMES_COROUTINE
                   : SITE_PLAIN;
        sites_note(transfer->site, fact);
    }
    return fact == SITE_RESUMES_COROUTINE;
}
