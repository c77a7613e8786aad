/* Puts a sample's data source into the words that perf prints and gives to scripts. */
#include "reports/perf_data/perf_data.h"

#include "reports/base/memory.h"

#include <stdio.h>

/* Writes the words of the bits that are set, the lowest bit's word being first in the list. */
static bool write_alternatives(FILE *out, uint64_t bits, const char *const words[]) {
    bool any = false;
    for (; *words; words++, bits >>= 1) {
        if (bits & 1) {
            fprintf(out, "%s%s", any ? " or " : "", *words);
            any = true;
        }
    }
    return any;
}

static void write_field(FILE *out, const char *name, uint64_t bits, const char *const words[]) {
    fprintf(out, "|%s ", name);
    if (!write_alternatives(out, bits >> 1, words))
        fputs("N/A", out);
}

/* In these fields the bits for "unknown", "hit" and "miss" come before the levels. */
static void write_level(FILE *out, const char *name, uint64_t bits, const char *const words[]) {
    write_field(out, name, bits >> 2, words);
    fputs(bits & PERF_MEM_LVL_HIT ? " hit" : "", out);
    fputs(bits & PERF_MEM_LVL_MISS ? " miss" : "", out);
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

char *perf_data_source_text(uint64_t data_source) {
    union perf_mem_data_src source = {data_source};
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_open_stream(&text, &size);
    write_field(out, "OP", source.mem_op, WORDS("LOAD", "STORE", "PFETCH", "EXEC"));
    write_level(out, "LVL", source.mem_lvl,
                WORDS("L1", "LFB", "L2", "L3", "Local RAM", "Remote RAM (1 hop)",
                      "Remote RAM (2 hops)", "Remote Cache (1 hop)", "Remote Cache (2 hops)", "I/O",
                      "Uncached"));
    write_field(out, "SNP", source.mem_snoop, WORDS("None", "Hit", "Miss", "HitM"));
    write_level(out, "TLB", source.mem_dtlb, WORDS("L1", "L2", "Walker", "Fault"));
    fprintf(out, "|LCK %s",
            source.mem_lock & PERF_MEM_LOCK_NA       ? "N/A"
            : source.mem_lock & PERF_MEM_LOCK_LOCKED ? "Yes"
                                                     : "No");
    write_field(out, "BLK ", source.mem_blk, WORDS("Data", "Addr"));
    memory_close_stream(out);
    return text;
}
