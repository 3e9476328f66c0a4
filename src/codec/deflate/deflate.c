#include "codec/deflate/deflate.h"

#include <pthread.h>

#include "codec/io/bytes.h"
#include "codec/stb/stb.h"

enum { ADLER_MODULUS = 65521, MAX_QUICK_EFFORT = 3 };

/* Data that shrinks by FLAT_RATIO is graphics, on which zlib is far better and not slow. What shrinks by
 * BLANK_RATIO is little but runs, which zlib's lowest effort codes best. */
enum { FLAT_RATIO = 10, FLAT_EFFORT = 6, BLANK_RATIO = 150 };

const char *deflate_stand_in(void) {
    return isal_deflater() ? NULL : zlib_deflater() ? "zlib for ISA-L" : "stb for ISA-L";
}

const Deflater *fastest_deflater(void) {
    const Deflater *isal = isal_deflater();
    return isal ? isal : zlib_deflater();
}

static uint32_t crc_table[256];

static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        }
        crc_table[byte] = crc;
    }
}

uint32_t checksum_crc(const uint8_t *bytes, size_t size) {
    const Deflater *deflater = fastest_deflater();
    if (deflater) {
        return deflater->crc(0, bytes, size);
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_crc_table);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc = crc >> 8 ^ crc_table[(crc ^ bytes[i]) & 255];
    }
    return ~crc;
}

/* The low half is 1 plus the sum of the bytes; the high half adds up the low half after every byte. */
uint32_t checksum_join_adler(uint32_t first, uint32_t second, uint64_t second_size) {
    const uint64_t first_sum = (first & 0xffff) + ADLER_MODULUS - 1;
    const uint64_t low = first_sum + (second & 0xffff);
    const uint64_t high = (first >> 16) + (second >> 16) + second_size % ADLER_MODULUS * first_sum;
    return (uint32_t)(high % ADLER_MODULUS << 16 | low % ADLER_MODULUS);
}

void zlib_put_start(Buffer *out) {
    buffer_put(out, "\x78\x5e", 2);
}

void zlib_put_end(Buffer *out, uint32_t adler) {
    buffer_put(out, "\3\0", 2); /* an empty final block */
    buffer_put_number(out, 4, true, adler);
}

/* The effort for a second try by zlib after the quick one gave `quick_size`, or 0 for none. */
static int second_effort(int effort, size_t size, size_t quick_size) {
    if (effort > MAX_QUICK_EFFORT) {
        return effort;
    }
    if (effort < DEFAULT_EFFORT || quick_size > size / FLAT_RATIO) {
        return 0;
    }
    return effort == DEFAULT_EFFORT && quick_size <= size / BLANK_RATIO ? 1 : FLAT_EFFORT;
}

bool deflate_piece(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error) {
    const Deflater *quick = effort == 0 && zlib_deflater() ? zlib_deflater() : fastest_deflater();
    const size_t start = out->size;
    if (!quick->deflate(bytes, size, MIN(effort, 1), out, error)) {
        return false;
    }
    const size_t middle = out->size;
    const int second = second_effort(effort, size, middle - start);
    if (second == 0 || !zlib_deflater()) {
        return true;
    }
    if (!zlib_deflater()->deflate(bytes, size, second, out, error)) {
        return false;
    }
    const size_t second_size = out->size - middle;
    if (second_size < middle - start) {
        memmove(out->data + start, out->data + middle, second_size);
    }
    out->size = MIN(start + second_size, middle);
    return true;
}

bool zlib_compress(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error) {
    const Deflater *deflater = fastest_deflater();
    if (!deflater) {
        return stb_compress(bytes, size, effort, out, error);
    }
    zlib_put_start(out);
    const bool deflated = deflate_piece(bytes, size, effort, out, error);
    zlib_put_end(out, deflater->adler(1, bytes, size));
    return deflated && buffer_check(out, error);
}

bool zlib_expand(const uint8_t *bytes, size_t size, size_t limit, Buffer *out, Error *error) {
    const Deflater *deflater = fastest_deflater();
    const size_t room = MIN(limit, size_product(size, MAX_DEFLATE_RATIO));
    if (!buffer_reserve(out, size_sum(out->size, room), error)) {
        return false;
    }
    Flow flow = {bytes, size, out->data + out->size, room, false};
    if (deflater) {
        void *stream = deflater->inflate_open(WRAPPER_ZLIB, error);
        if (!stream) {
            return false;
        }
        deflater->inflate(stream, &flow);
        deflater->inflate_close(stream);
    } else {
        flow.ended = stb_expand(bytes, size, flow.out, &flow.out_size);
    }
    out->size += flow.ended ? room - flow.out_size : 0;
    return flow.ended || FAIL(error, "compressed data is damaged");
}
