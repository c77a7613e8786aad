/* Unpacks .gnu_debugdata, which is a small ELF file compressed with xz; see mini_debug.h. */
#include "reports/symbols/mini_debug.h"

#include <lzma.h>

enum {
    MOST_DECODER_MEMORY = 128 << 20, /* xz -9 needs 65 MiB */
    LARGEST_IMAGE = 512 << 20,
};

/* The size is known only afterwards. Returns no data if the stream is damaged or too large. */
static struct section unpack(struct section packed) {
    lzma_stream stream = {.next_in = packed.data, .avail_in = packed.size};
    uint8_t *image = NULL;
    lzma_ret status = lzma_stream_decoder(&stream, MOST_DECODER_MEMORY, 0);
    for (size_t room = 1 << 16; status == LZMA_OK && room <= LARGEST_IMAGE; room *= 2) {
        uint8_t *larger = realloc(image, room);
        if (!larger)
            break;
        image = larger;
        stream.next_out = image + stream.total_out;
        stream.avail_out = room - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    struct section plain = {.data = image, .size = stream.total_out};
    lzma_end(&stream);
    if (status == LZMA_STREAM_END)
        return plain;
    free(image);
    return (struct section){0};
}

struct elf_symbols mini_debug_read(const struct elf_file *file, struct symbol_table *functions) {
    struct elf_symbols symbols = {0};
    struct section packed = elf_file_read_named(file, ".gnu_debugdata");
    if (!packed.data)
        return symbols;
    struct section image = unpack(packed);
    struct elf_file inner;
    if (elf_file_open_image(&inner, image.data, image.size) == 0) {
        symbols = elf_symbols_read(&inner, elf_file_find(&inner, ".symtab"));
        symbol_table_add_functions(functions, &symbols, &inner);
        elf_file_close(&inner);
    }
    free(image.data);
    free(packed.data);
    return symbols;
}
