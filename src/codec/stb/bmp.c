/* BMP is read through stb, which is given only the one header that it reads correctly. It would accept a
 * truncated file, misplace OS/2 palettes and version 3 masks, and refuse run-length coding. */
#include <math.h>
#include <stdlib.h>

#include "codec/stb/stb.h"

enum {
    FILE_HEADER = 14,
    OS2_HEADER = 12,
    INFO_HEADER = 40,
    V4_HEADER = 108,
    V5_HEADER = 124,
    PALETTE_SIZE = 4 * 256
};
enum { CODING_NONE, CODING_RLE8, CODING_RLE4, CODING_MASKS, CODING_ALPHA_MASKS = 6 };

enum { PERCEPTUAL_INTENT = 4 };
/* Places in the later headers. */
enum { SPACE_AT = 56, PRIMARIES_AT = 60, PROFILE_AT = 112, PROFILE_SIZE_AT = 116 };

typedef struct {
    int64_t width, height; /* the height is negative when the top row comes first */
    uint32_t bits, coding, masks[4];
    uint8_t palette[PALETTE_SIZE];
    size_t pixels_at;
} Bmp;

bool bmp_recognises(const uint8_t *head, size_t size) {
    const uint32_t header = size >= FILE_HEADER + 4 ? load_little(head + FILE_HEADER, 4) : 0;
    return BEGINS_WITH(head, size, "BM") &&
           (header == OS2_HEADER || (header >= INFO_HEADER && header <= V5_HEADER));
}

static void take_colour_space(const Buffer *file, size_t header, Metadata *metadata) {
    const uint8_t *info = file->data + FILE_HEADER;
    if (header == V5_HEADER && memcmp(info + SPACE_AT, "DEBM", 4) == 0) { /* "embedded", backwards */
        const size_t at = FILE_HEADER + (size_t)load_little(info + PROFILE_AT, 4),
                     size = load_little(info + PROFILE_SIZE_AT, 4);
        if (at <= file->size && size <= file->size - at) {
            metadata_add(metadata, (Blob){.kind = BLOB_PROFILE}, file->data + at, size);
        } else {
            metadata_note_damage(metadata, "colour profile");
        }
    } else if (header == V5_HEADER && memcmp(info + SPACE_AT, "KNIL", 4) == 0) {
        metadata_add_unfit(metadata, "a BMP's link to a colour profile");
    } else if (header >= V4_HEADER && load_little(info + SPACE_AT, 4) == 0 &&
               load_little(info + PRIMARIES_AT, 4) != 0) {
        metadata_add_unfit(metadata, "a BMP's primaries and gamma");
    }
}

static bool parse_header(const Buffer *file, Bmp *bmp, Metadata *metadata, Error *error) {
    const uint8_t *info = file->data + FILE_HEADER;
    const size_t header = load_little(info, 4), entry = header == OS2_HEADER ? 3 : 4;
    *bmp = (Bmp){.pixels_at = load_little(file->data + 10, 4)};
    if (bmp->pixels_at < FILE_HEADER + header) {
        return FAIL(error, "the BMP header is damaged");
    }
    if (bmp->pixels_at >= file->size) {
        return FAIL_TRUNCATED(error);
    }
    if (header == OS2_HEADER) {
        bmp->width = load_little(info + 4, 2);
        bmp->height = load_little(info + 6, 2);
        bmp->bits = load_little(info + 10, 2);
    } else {
        bmp->width = (int32_t)load_little(info + 4, 4);
        bmp->height = (int32_t)load_little(info + 8, 4);
        bmp->bits = load_little(info + 14, 2);
        bmp->coding = load_little(info + 16, 4);
        metadata->x_dpi = load_little(info + 24, 4) * METRES_PER_INCH;
        metadata->y_dpi = load_little(info + 28, 4) * METRES_PER_INCH;
    }
    take_colour_space(file, header, metadata);
    const size_t before_pixels = bmp->pixels_at - FILE_HEADER;
    for (size_t i = 0; i < 256 && header + (i + 1) * entry <= before_pixels; i++) {
        memcpy(bmp->palette + 4 * i, info + header + i * entry, 3);
    }
    const bool masked = bmp->coding == CODING_MASKS || bmp->coding == CODING_ALPHA_MASKS;
    const size_t masks = !masked                                                           ? 0
                         : bmp->coding == CODING_ALPHA_MASKS || header >= INFO_HEADER + 16 ? 4
                                                                                           : 3;
    for (size_t i = 0; i < masks && INFO_HEADER + 4 * (i + 1) <= before_pixels; i++) {
        bmp->masks[i] = load_little(info + INFO_HEADER + 4 * i, 4);
    }
    const uint32_t bits = bmp->bits;
    const bool known = masked ? bits == 16 || bits == 32
                       : bmp->coding == CODING_NONE
                           ? bits == 1 || bits == 4 || (bits % 8 == 0 && bits >= 8 && bits <= 32)
                           : bmp->coding <= CODING_RLE4 && bits == 8 / bmp->coding;
    return known || FAIL(error, "BMP with %u bits a pixel and coding %u is not supported", bits, bmp->coding);
}

static size_t row_size(const Bmp *bmp, uint32_t bits) {
    return CEIL_DIV((size_t)bmp->width * bits, 32) * 4;
}

/* Expands run-length coding to one byte for each pixel. Pixels that the runs skip keep the first colour. */
static bool expand_runs(const Bmp *bmp, const uint8_t *at, const uint8_t *end, uint8_t *pixels,
                        Error *error) {
    const size_t stride = row_size(bmp, 8), height = (size_t)llabs(bmp->height);
    for (size_t x = 0, y = 0; end - at >= 2;) {
        const size_t repeats = at[0], code = at[1];
        const size_t count = repeats > 0 ? repeats : code > 2 ? code : 0;
        const size_t following = repeats > 0 ? 0 : code == 2 ? 2 : CEIL_DIV(count * bmp->bits, 16) * 2;
        if ((size_t)(end - at) < 2 + following) {
            break;
        }
        for (size_t i = 0; i < count; i++, x++) {
            const uint8_t byte = repeats > 0 ? at[1] : at[2 + i * bmp->bits / 8];
            if (x < stride && y < height) {
                pixels[y * stride + x] = bmp->bits == 8 ? byte : i % 2 ? byte & 15 : byte >> 4;
            }
        }
        if (count == 0 && code == 1) {
            return true;
        }
        if (count == 0) {
            x = code == 0 ? 0 : x + at[2];
            y += code == 0 ? 1 : at[3];
        }
        at += 2 + following;
    }
    return FAIL_TRUNCATED(error);
}

/* The spare byte of 32 unmasked bits is alpha in some files, and all 0 or all 255 in the others. */
static bool has_alpha(const Bmp *bmp, const uint8_t *pixels, size_t size) {
    for (size_t i = 3; bmp->bits == 32 && bmp->coding == CODING_NONE && i < size; i += 4) {
        if (pixels[i] != pixels[3] || pixels[i] % 255 != 0) {
            return true;
        }
    }
    return bmp->masks[3] != 0;
}

static bool is_grey(const Bmp *bmp) {
    for (size_t i = 0; i < PALETTE_SIZE; i += 4) {
        if (bmp->palette[i] != bmp->palette[i + 1] || bmp->palette[i] != bmp->palette[i + 2]) {
            return false;
        }
    }
    return bmp->bits <= 8;
}

static void write_plain_header(const Bmp *bmp, uint32_t bits, size_t pixels_at, uint8_t *file) {
    const uint64_t fields[] = {pixels_at,
                               V4_HEADER,
                               (uint64_t)bmp->width,
                               (uint64_t)bmp->height,
                               bits << 16 | 1,
                               bmp->coding >= CODING_MASKS ? CODING_MASKS : CODING_NONE};
    store_number(file, 2, true, 'B' << 8 | 'M');
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        store_number(file + 10 + 4 * i, 4, false, fields[i]);
    }
    for (size_t i = 0; i < 4; i++) {
        store_number(file + FILE_HEADER + INFO_HEADER + 4 * i, 4, false, bmp->masks[i]);
    }
    memcpy(file + FILE_HEADER + V4_HEADER, bmp->palette, pixels_at - FILE_HEADER - V4_HEADER);
}

static bool open_bmp(Reader *reader, Error *error) {
    const Buffer *file = &reader->input.window;
    Bmp bmp;
    if (!reader_load(reader, error) || !parse_header(file, &bmp, &reader->info.metadata, error) ||
        !image_check_size(bmp.width, llabs(bmp.height), 4, error)) {
        return false;
    }
    const bool has_runs = bmp.coding == CODING_RLE8 || bmp.coding == CODING_RLE4;
    const uint32_t bits = has_runs ? 8 : bmp.bits;
    const size_t size = row_size(&bmp, bits) * (size_t)llabs(bmp.height);
    const size_t plain_at = FILE_HEADER + V4_HEADER + (bits <= 8 ? PALETTE_SIZE : 0);
    const uint8_t *stored = file->data + bmp.pixels_at;
    input_seek(&reader->input, bmp.pixels_at);
    if (!input_check_left(&reader->input, has_runs ? 0 : size, error) ||
        !reader_check_memory(reader, size, error)) {
        return false;
    }
    const size_t stated_size = load_little(file->data + 2, 4);
    if (stated_size > 0 && stated_size < file->size &&
        bmp_recognises(file->data + stated_size, file->size - stated_size)) {
        reader->has_more_frames = true;
        reader_leave_out(reader, "only the first of several BMPs can be read");
    }
    const bool alpha = has_alpha(&bmp, stored, size);
    uint8_t *plain = allocate_zeroed(plain_at + size, 1, error);
    if (!plain) {
        return false;
    }
    write_plain_header(&bmp, bits, plain_at, plain);
    memcpy(plain + plain_at, stored, has_runs ? 0 : size);
    const bool ok =
        (!has_runs || expand_runs(&bmp, stored, file->data + file->size, plain + plain_at, error)) &&
        reader_set_picture(reader, bmp.width, llabs(bmp.height), is_grey(&bmp) ? 1 : 3 + alpha, IMGCONV_U8,
                           alpha, error) &&
        stb_decode(reader, plain, plain_at + size, error);
    free(plain);
    return ok;
}

const Decoder bmp_decoder = {.open = open_bmp};

/* ---- Writing, with the resolution and the profile that stb would not write ---- */

static size_t padded_row(const ImageFormat *image) {
    return ROUND_UP(row_bytes(image), 4);
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    const ImageFormat *image = &writer->image;
    const Blob *profile = metadata_find(metadata, BLOB_PROFILE, 0);
    const uint64_t info_size = profile || image->has_alpha ? V5_HEADER : INFO_HEADER,
                   pixels_size = (uint64_t)padded_row(image) * (uint64_t)image->height,
                   profile_size = profile ? profile->bytes.size : 0,
                   size = FILE_HEADER + info_size + pixels_size + profile_size;
    if (size > INT32_MAX) {
        return FAIL(error, "%.0f MB is over the limit of 2 GiB for .bmp", (double)size / 1e6);
    }
    /* The header is words of four bytes after its first two. */
    const uint64_t words[] = {size,
                              0,
                              FILE_HEADER + info_size,
                              info_size,
                              (uint64_t)image->width,
                              (uint64_t)image->height,
                              (uint64_t)image->channels << 19 | 1,
                              image->has_alpha ? CODING_MASKS : 0,
                              pixels_size,
                              (uint64_t)llround(metadata->x_dpi / METRES_PER_INCH),
                              (uint64_t)llround(metadata->y_dpi / METRES_PER_INCH),
                              [13] = 0xff0000,
                              0xff00,
                              0xff,
                              image->has_alpha ? 0xff000000 : 0,
                              load_big((const uint8_t *)(profile ? "MBED" : "sRGB"), 4),
                              [30] = PERCEPTUAL_INTENT,
                              profile ? info_size + pixels_size : 0,
                              profile_size};
    uint8_t header[FILE_HEADER + V5_HEADER] = "BM";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        store_number(header + 2 + 4 * i, 4, false, words[i]);
    }
    return writer_hold_pixels(writer, 0, error) &&
           output_write(&writer->output, header, FILE_HEADER + info_size, error);
}

static bool end(Writer *writer, Error *error) {
    enum { PIECE_BYTES = 64 << 10 };
    const ImageFormat *image = &writer->image;
    const size_t size = row_bytes(image), padded = padded_row(image),
                 piece_rows = CEIL_DIV(PIECE_BYTES, padded);
    uint8_t *rows = allocate_zeroed(piece_rows, padded, error);
    bool ok = rows != NULL;
    for (size_t done = 0; ok && done < (size_t)image->height;) {
        const uint8_t *from = writer->pixels + ((size_t)image->height - 1 - done) * size;
        uint8_t *to = memcpy(rows + done % piece_rows * padded, from, size);
        for (size_t i = 0; i < size; i += (size_t)image->channels) {
            to[i] = from[i + 2];
            to[i + 2] = from[i];
        }
        if (++done % piece_rows == 0 || done == (size_t)image->height) {
            ok = output_write(&writer->output, rows, (size_t)(to - rows) + padded, error);
        }
    }
    free(rows);
    const Blob *profile = metadata_find(writer->metadata, BLOB_PROFILE, 0);
    return ok && (!profile || output_write(&writer->output, profile->bytes.data, profile->bytes.size, error));
}

const Encoder bmp_encoder = {.begin = begin, .end = end};
