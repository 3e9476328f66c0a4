/* PNG, JPEG, TIFF, WebP, FITS, BMP, TGA, GIF and HDR: their headers and metadata, corrected and written
 * again. */
#include "codec/deflate/deflate.h"
#include "codec/png/png_codec.h"
#include "fuzz.h"

/* Mutation would seldom get past a CRC. */
static void mend_checksums(uint8_t *file, size_t size) {
    const size_t frame = PNG_CHUNK_HEAD + PNG_CHUNK_CRC;
    for (size_t at = PNG_SIGNATURE_SIZE; at + frame <= size && load_big(file + at, 4) <= size - at - frame;) {
        const size_t length = load_big(file + at, 4);
        store_number(file + at + PNG_CHUNK_HEAD + length, 4, true, checksum_crc(file + at + 4, length + 4));
        at += frame + length;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0 || is_read_by(&text_decoder, data, size) || is_read_by(&npy_decoder, data, size)) {
        return -1;
    }
    uint8_t *file = malloc(size);
    REQUIRE(file);
    memcpy(file, data, size);
    if (png_recognises(file, size)) {
        mend_checksums(file, size);
    }
    read_as_image(file, size);
    free(file);
    return 0;
}
