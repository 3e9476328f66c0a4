/* Checking and making the frame around a chunk's data. */
#include "codec/deflate/deflate.h"
#include "codec/png/png_codec.h"

bool png_check_chunk_head(const uint8_t *chunk, Error *error) {
    bool sound = chunk[0] < 128;
    for (int i = 4; i < PNG_CHUNK_HEAD; i++) {
        sound &= (chunk[i] | ' ') >= 'a' && (chunk[i] | ' ') <= 'z';
    }
    return sound || FAIL(error, "the PNG is damaged: a chunk has no valid name and length");
}

bool png_check_crc(const uint8_t *chunk, uint32_t computed, const uint8_t *stored, Error *error) {
    return computed == load_big(stored, PNG_CHUNK_CRC) ||
           FAIL(error, "the PNG is damaged: bad CRC in a chunk %.4s", (const char *)chunk + 4);
}

size_t png_begin_chunk(Buffer *out, const char *name) {
    const size_t start = out->size;
    buffer_put(out, NULL, 4);
    buffer_put(out, name, 4);
    return start;
}

void png_end_chunk(Buffer *out, size_t start) {
    if (!out->refused) {
        const size_t size = out->size - start - PNG_CHUNK_HEAD;
        store_number(out->data + start, 4, true, size);
        buffer_put_number(out, PNG_CHUNK_CRC, true, checksum_crc(out->data + start + 4, size + 4));
    }
}

void png_put_chunk(Buffer *out, const char *name, const void *data, size_t size) {
    const size_t start = png_begin_chunk(out, name);
    buffer_put(out, data, size);
    png_end_chunk(out, start);
}
