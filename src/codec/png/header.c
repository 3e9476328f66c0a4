#include <stdio.h>

#include "codec/deflate/deflate.h"
#include "codec/exif.h"
#include "codec/png/png_codec.h"
#include "codec/stb/stb.h"

enum { IHDR_SIZE = 13, MAX_PROFILE = 16 << 20 };

typedef struct {
    int64_t width, height;
    int depth, colour_type;
    bool interlaced, has_transparency;
} PngHeader;

bool png_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\x89PNG");
}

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

/* Shows the chunk at `*at`, checked, and moves `*at` past it. */
static const uint8_t *peek_chunk(Reader *reader, size_t *at, Error *error) {
    const uint8_t *file;
    if (!reader_peek(reader, *at + PNG_CHUNK_HEAD, &file, error) ||
        !png_check_chunk_head(file + *at, error)) {
        return NULL;
    }
    const size_t start = *at, size = load_big(file + start, 4), end = start + PNG_CHUNK_HEAD + size;
    *at = end + PNG_CHUNK_CRC;
    return reader_peek(reader, *at, &file, error) &&
                   png_check_crc(file + start, checksum_crc(file + start + 4, size + 4), file + end, error)
               ? file + start
               : NULL;
}

static bool parse_ihdr(const uint8_t *chunk, PngHeader *header, Error *error) {
    const uint8_t *data = chunk + PNG_CHUNK_HEAD;
    if (!png_chunk_is(chunk, "IHDR") || load_big(chunk, 4) != IHDR_SIZE) {
        return FAIL(error, "the PNG does not start with a standard IHDR chunk");
    }
    const int depth = data[8], type = data[9];
    const int depths = type == 0 ? 31 : type == 3 ? 15 : type == 2 || type == 4 || type == 6 ? 24 : 0;
    *header = (PngHeader){load_big(data, 4), load_big(data + 4, 4), depth, type, data[12] == 1, false};
    if (!(depth & depths) || (depth & (depth - 1))) {
        return FAIL(error, "PNG has no colour type %d with %d bits", type, depth);
    }
    return (data[10] == 0 && data[11] == 0 && data[12] <= 1) ||
           FAIL(error, "the PNG uses an unknown coding method");
}

static bool take_metadata(Reader *reader, const uint8_t *chunk, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    const uint8_t *data = chunk + PNG_CHUNK_HEAD;
    const size_t size = load_big(chunk, 4);
    if (png_chunk_is(chunk, "pHYs") && size == 9 && data[8] == 1) {
        metadata->x_dpi = load_big(data, 4) * METRES_PER_INCH;
        metadata->y_dpi = load_big(data + 4, 4) * METRES_PER_INCH;
    } else if (png_chunk_is(chunk, "iCCP") && metadata->icc.size == 0) {
        const size_t start = strnlen((const char *)data, size) + 2; /* after a name and a method */
        if (start >= size || !zlib_expand(data + start, size - start, MAX_PROFILE, &metadata->icc, error)) {
            note(reader->options.notes, "%s: the colour profile cannot be read and is left out",
                 reader->name);
        }
    } else if (png_chunk_is(chunk, "acTL")) {
        reader->has_more_frames = true;
        note(reader->options.notes, "%s: only the still image of this animated PNG is used", reader->name);
    } else if (png_chunk_is(chunk, "eXIf")) {
        return exif_adopt(metadata, data, size, &reader->orientation, error);
    }
    return true;
}

static bool read_header(Reader *reader, PngHeader *header, size_t *at, Error *error) {
    const uint8_t *file;
    if (!reader_peek(reader, PNG_SIGNATURE_SIZE, &file, error)) {
        return false;
    }
    if (!BEGINS_WITH(file, PNG_SIGNATURE_SIZE, PNG_FILE_SIGNATURE)) {
        return FAIL(error, "the PNG signature is damaged, perhaps by a transfer in text mode");
    }
    const uint8_t *chunk = peek_chunk(reader, at, error);
    if (!chunk || !parse_ihdr(chunk, header, error)) {
        return false;
    }
    while (reader_peek(reader, *at + PNG_CHUNK_HEAD, &file, error)) {
        if (png_chunk_is(file + *at, "IDAT")) {
            return true;
        }
        chunk = peek_chunk(reader, at, error);
        if (!chunk || !take_metadata(reader, chunk, error)) {
            return false;
        }
        if (!(chunk[4] & ' ') && !png_chunk_is(chunk, "PLTE")) { /* a capital marks what may not be skipped */
            return FAIL(error, "the PNG has a chunk %.4s where its pixels should be",
                        (const char *)chunk + 4);
        }
        header->has_transparency |= png_chunk_is(chunk, "tRNS") && !(header->colour_type & PNG_HAS_ALPHA);
    }
    return false;
}

/* stb checks no CRC, so every chunk is checked here first. */
static bool decode_with_stb(Reader *reader, size_t at, Error *error) {
    if (!input_load(&reader->input, reader->options.max_memory, error)) {
        return false;
    }
    for (const uint8_t *chunk; (chunk = peek_chunk(reader, &at, error));) {
        if (png_chunk_is(chunk, "IEND")) {
            return stb_decode(reader, reader->input.window.data, at, error);
        }
    }
    return false;
}

static bool open_png(Reader *reader, Error *error) {
    PngHeader header;
    size_t at = PNG_SIGNATURE_SIZE;
    if (!read_header(reader, &header, &at, error)) {
        return false;
    }
    const bool alpha = (header.colour_type & PNG_HAS_ALPHA) || header.has_transparency;
    const int channels = (header.colour_type & PNG_HAS_COLOUR ? 3 : 1) + alpha;
    if (!reader_set_picture(reader, header.width, header.height, channels,
                            header.depth == 16 ? IMGCONV_U16 : IMGCONV_U8, alpha, error) ||
        !input_check_left(&reader->input,
                          (uint64_t)(header.width * header.height * header.depth / 8 / MAX_DEFLATE_RATIO),
                          error)) {
        return false;
    }
    const bool is_common = header.depth >= 8 && !(header.colour_type & PNG_HAS_PALETTE) &&
                           !header.interlaced && !header.has_transparency;
    const Decoder *decoder = is_common && fastest_deflater() ? &png_stream_decoder : libpng_decoder();
    reader->info.stand_in = !decoder ? "stb for libpng" : is_common ? deflate_stand_in() : NULL;
    return decoder ? reader_use(reader, decoder, error) : decode_with_stb(reader, at, error);
}

const Decoder png_decoder = {.open = open_png};

void png_describe(char *text, size_t size) {
    const Deflater *deflater = fastest_deflater();
    snprintf(text, size, "%s%s%s", libpng_decoder() ? "libpng" : stb_description(), deflater ? " with " : "",
             deflater ? deflater->name : "");
}
