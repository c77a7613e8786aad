/* Answers the program's requests: those of Valgrind's headers and of simprof.h, and the same made
 * through prctl, for languages that cannot issue the instructions. */
#include "isa/client_request.h"
#include "tools/sim/channel.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"

enum request_code {
    RUNNING_ON_VALGRIND = 0x1001,
    CALLGRIND_DUMP = 0x43540000,
    CALLGRIND_ZERO,
    CALLGRIND_TOGGLE,
    CALLGRIND_DUMP_WITH_LABEL,
    CALLGRIND_START,
    CALLGRIND_STOP,
    CACHEGRIND_START = 0x43470000,
    CACHEGRIND_STOP,
    SIMPROF_BEGIN = 0x53500000,
    SIMPROF_END,
    SIMPROF_RUNNING,
};

enum { PRCTL_REQUEST = 0x53494d50 };

uint32_t regions_ask(enum region_operation operation, unsigned trigger, struct vm_place place,
                     const char *text, struct region_reply *reply) {
    struct region_reply unwanted;
    struct region_request request = {
        {.kind = CHANNEL_REGION}, operation, trigger, place.module, place.address, ""};
    format(request.text, sizeof request.text, "%s", text ? text : "");
    reply = reply ? reply : &unwanted;
    long error = channel_ask(&(struct channel_exchange){.request = &request,
                                                        .request_size = sizeof request,
                                                        .reply = reply,
                                                        .reply_size = sizeof *reply});
    return error ? 0 : reply->value;
}

void regions_tell(struct sim_thread *self, enum region_operation operation, unsigned trigger,
                  struct vm_place place, const char *text) {
    if (sim.follows_python)
        python_settle(self);
    regions_ask(operation, trigger, place, text, NULL);
}

/* As much as fits and can be read. */
static const char *read_text(char *text, size_t size, uint64_t address) {
    size_t done = 0;
    for (size_t part; done < size - 1 && (!done || strlen(text) == done); done += part) {
        part = lesser(size - 1 - done, ISA_SMALLEST_PAGE - (address + done) % ISA_SMALLEST_PAGE);
        if (!vm_read(text + done, address + done, part))
            break;
        text[done + part] = 0;
    }
    text[done] = 0;
    return text;
}

/* Cachegrind knows nothing of callgrind's requests, nor callgrind of its. */
static bool is_for_this_tool(uint64_t code) {
    enum stand_in stand_in = sim.settings->regions.stand_in;
    return !(code >> 16 == CALLGRIND_DUMP >> 16 && stand_in == STAND_IN_CACHEGRIND) &&
           !(code >> 16 == CACHEGRIND_START >> 16 && stand_in == STAND_IN_CALLGRIND);
}

/* Returns false for a request that keeps its default answer. */
static bool carry_out(struct sim_thread *self, uint64_t code, uint64_t argument, uint64_t *answer) {
    char text[REGION_TEXT_SIZE];
    *answer = code == RUNNING_ON_VALGRIND || code == SIMPROF_RUNNING;
    if (*answer)
        return code == SIMPROF_RUNNING || sim.settings->regions.stand_in;
    if (!sim.settings->regions.are_served || !is_for_this_tool(code))
        return false;
    switch (code) {
    case CALLGRIND_DUMP:
        regions_tell(self, REGION_DUMP, 0, (struct vm_place){0}, NULL);
        return true;
    case CALLGRIND_DUMP_WITH_LABEL:
        regions_tell(self, REGION_DUMP, 0, (struct vm_place){0},
                     read_text(text, sizeof text, argument));
        return true;
    case CALLGRIND_ZERO:
        regions_tell(self, REGION_ZERO, 0, (struct vm_place){0}, NULL);
        return true;
    case CALLGRIND_TOGGLE:
        switches_toggle(self);
        return true;
    case CALLGRIND_START:
    case CACHEGRIND_START:
        switches_instrument(self, true);
        return true;
    case CALLGRIND_STOP:
    case CACHEGRIND_STOP:
        switches_instrument(self, false);
        return true;
    case SIMPROF_BEGIN:
        named_region_begin(self, read_text(text, RECORD_REGION_NAME_SIZE, argument));
        return true;
    case SIMPROF_END:
        named_region_end(self, read_text(text, RECORD_REGION_NAME_SIZE, argument));
        return true;
    default:
        return false;
    }
}

void requests_after_emulated(struct sim_thread *self, const struct vm_block *block) {
    struct isa_thread *cpu = &self->vm->cpu;
    uint8_t code[ISA_REQUEST_SIZE];
    uint64_t words[ISA_REQUEST_WORDS], answer;
    if (!isa_may_end_request(block->last) || !vm_read(code, cpu->pc - sizeof code, sizeof code))
        return;
    uint64_t address = isa_request_words(cpu, code);
    if (address && vm_read(words, address, sizeof words) &&
        carry_out(self, words[0], words[1], &answer))
        isa_answer_request(cpu, answer);
}

bool requests_syscall(struct sim_thread *self, const struct isa_call *call, long *result) {
    uint64_t answer;
    if (syscall_rule(call)->tool != FOR_REGIONS || (int)call->arguments[0] != PRCTL_REQUEST ||
        !carry_out(self, call->arguments[1], call->arguments[2], &answer))
        return false;
    *result = (long)answer;
    return true;
}

bool tool_follows_exec(const char *path) {
    return !sim.settings->regions.stand_in ||
           regions_ask(REGION_MAY_FOLLOW, vm_current_thread()->owns_process, (struct vm_place){0},
                       path, NULL);
}
