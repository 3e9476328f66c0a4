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

bool png_begin_chunk(Buffer *out, const char *name, size_t *start, Error *error) {
    *start = out->size;
    return buffer_append(out, "\0\0\0", 4, error) && buffer_append(out, name, 4, error);
}

bool png_end_chunk(Buffer *out, size_t start, Error *error) {
    const size_t size = out->size - start - PNG_CHUNK_HEAD;
    uint8_t crc[PNG_CHUNK_CRC];
    store_number(out->data + start, 4, true, size);
    store_number(crc, sizeof crc, true, checksum_crc(out->data + start + 4, size + 4));
    return buffer_append(out, crc, sizeof crc, error);
}

bool png_append_chunk(Buffer *out, const char *name, const void *data, size_t size, Error *error) {
    size_t start;
    return png_begin_chunk(out, name, &start, error) && buffer_append(out, data, size, error) &&
           png_end_chunk(out, start, error);
}
