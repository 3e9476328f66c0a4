#include <stdio.h>
#include <stdlib.h>

#include "codec/deflate/deflate.h"
#include "codec/png/png_codec.h"
#include "codec/stb/stb.h"

enum { IHDR_SIZE = 13, MAX_NEEDED_BYTES = 64 << 10 };

bool png_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\x89PNG");
}

static uint64_t chunk_size(const uint8_t *head) {
    return (uint64_t)PNG_CHUNK_HEAD + load_big(head, 4) + PNG_CHUNK_CRC;
}

static bool check_chunk(const uint8_t *chunk, Error *error) {
    const size_t size = load_big(chunk, 4);
    return png_check_crc(chunk, checksum_crc(chunk + 4, size + 4), chunk + PNG_CHUNK_HEAD + size, error);
}

/* Reads the chunk at `position`, where a pipe must stand, if it is wanted and there is room for it. */
static void read_metadata(Reader *reader, const PngHeader *header, const uint8_t *head, uint64_t position) {
    if (!png_is_wanted(head)) {
        return;
    }
    Metadata *metadata = &reader->info.metadata;
    char label[16];
    snprintf(label, sizeof label, "PNG chunk %.4s", (const char *)head + 4);
    const uint64_t size = chunk_size(head);
    if (!metadata_has_room(metadata, size, label)) {
        return;
    }
    uint8_t *chunk = allocate_briefly(size, 1, NULL);
    if (chunk && input_fetch(&reader->input, position, chunk, size, NULL) && check_chunk(chunk, NULL)) {
        png_take_metadata(reader, header, chunk);
    } else {
        metadata_note_damage(metadata, label);
    }
    free(chunk);
}

static bool parse_ihdr(const uint8_t *chunk, PngHeader *header, Error *error) {
    const uint8_t *data = chunk + PNG_CHUNK_HEAD;
    if (!png_chunk_is(chunk, "IHDR") || load_big(chunk, 4) != IHDR_SIZE) {
        return FAIL(error, "the PNG does not start with a standard IHDR chunk");
    }
    const int depth = data[8], type = data[9];
    const int depths = type == 0 ? 31 : type == 3 ? 15 : type == 2 || type == 4 || type == 6 ? 24 : 0;
    *header = (PngHeader){load_big(data, 4), load_big(data + 4, 4), depth, type, .interlaced = data[12] == 1};
    if (!(depth & depths) || (depth & (depth - 1))) {
        return FAIL(error, "PNG has no colour type %d with %d bits", type, depth);
    }
    return (data[10] == 0 && data[11] == 0 && data[12] <= 1) ||
           FAIL(error, "the PNG uses an unknown coding method");
}

/* Takes a chunk that the decoder needs too. */
static bool take_needed(Reader *reader, PngHeader *header, size_t size, Buffer *needed, Error *error) {
    const uint8_t *chunk;
    if (needed->size + size > MAX_NEEDED_BYTES) {
        return FAIL(error, "the PNG is damaged: its header is too long");
    }
    const bool is_first = needed->size == PNG_SIGNATURE_SIZE;
    if (!reader_peek(reader, size, &chunk, error) || !check_chunk(chunk, error) ||
        (is_first && !parse_ihdr(chunk, header, error))) {
        return false;
    }
    if (png_chunk_is(chunk, "PLTE")) {
        memcpy(header->palette, chunk + PNG_CHUNK_HEAD, MIN(load_big(chunk, 4), sizeof header->palette));
    } else if (png_chunk_is(chunk, "tRNS")) {
        header->has_transparency = !(header->colour_type & PNG_HAS_ALPHA);
    } else if (!is_first) {
        return FAIL(error, "the PNG has a chunk %.4s where its pixels should be", (const char *)chunk + 4);
    }
    return buffer_append(needed, chunk, size, error);
}

/* Leaves the input at the first pixels. */
static bool read_header(Reader *reader, PngHeader *header, Buffer *needed, Error *error) {
    Input *input = &reader->input;
    const uint8_t *head;
    if (!reader_peek(reader, PNG_SIGNATURE_SIZE, &head, error)) {
        return false;
    }
    if (!BEGINS_WITH(head, PNG_SIGNATURE_SIZE, PNG_FILE_SIGNATURE)) {
        return FAIL(error, "the PNG signature is damaged, perhaps by a transfer in text mode");
    }
    bool ok = buffer_append(needed, head, PNG_SIGNATURE_SIZE, error);
    input_advance(input, PNG_SIGNATURE_SIZE);
    while (ok && reader_peek(reader, PNG_CHUNK_HEAD, &head, error) && png_check_chunk_head(head, error)) {
        const bool is_first = needed->size == PNG_SIGNATURE_SIZE;
        const uint64_t position = input_position(input), size = chunk_size(head);
        if (png_chunk_is(head, "IDAT") && !is_first) {
            return true;
        }
        if (is_first || !png_is_ancillary(head) || png_chunk_is(head, "tRNS")) {
            ok = take_needed(reader, header, size, needed, error);
        } else if ((ok = input_check_left(input, size, error))) {
            read_metadata(reader, header, head, position);
        }
        ok = ok && input_skip_to(input, position + size, error);
    }
    return false;
}

/* Walks a seekable input from the pixels to the end of the image, and returns where that is, or 0. */
static uint64_t read_late_metadata(Reader *reader, const PngHeader *header, uint64_t position, Error *error) {
    uint8_t head[PNG_CHUNK_HEAD];
    while (input_fetch(&reader->input, position, head, sizeof head, error) &&
           png_check_chunk_head(head, error)) {
        const uint64_t end = position + chunk_size(head);
        if (end > reader->input.size) {
            return FAIL_TRUNCATED(error);
        }
        if (png_chunk_is(head, "IEND")) {
            return end;
        }
        read_metadata(reader, header, head, position);
        position = end;
    }
    return 0;
}

/* stb checks no CRC, so that is done here first. */
static bool decode_with_stb(Reader *reader, const PngHeader *header, size_t header_size, Error *error) {
    Input *input = &reader->input;
    if (!reader_load(reader, error)) {
        return false;
    }
    const size_t start = input->cursor, end = read_late_metadata(reader, header, start + header_size, error);
    const uint8_t *file = input->window.data;
    for (size_t at = start + header_size; at < end; at += chunk_size(file + at)) {
        if (!png_is_ancillary(file + at) && !check_chunk(file + at, error)) {
            return false;
        }
    }
    input_seek(input, end);
    return end > 0 && stb_decode(reader, file + start, end - start, error);
}

static bool open_png(Reader *reader, Error *error) {
    PngHeader header = {0};
    Buffer needed = {0};
    const bool has_header =
        read_header(reader, &header, &needed, error) && input_put_before(&reader->input, &needed, error);
    const size_t header_size = needed.size;
    buffer_free(&needed);
    if (!has_header) {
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
    reader->info.metadata.has_new_values = header.depth < 8 || (header.colour_type & PNG_HAS_PALETTE);
    const bool is_common = header.depth >= 8 && !(header.colour_type & PNG_HAS_PALETTE) &&
                           !header.interlaced && !header.has_transparency;
    const Decoder *decoder = is_common && fastest_deflater() ? &png_stream_decoder : libpng_decoder();
    reader->info.stand_in = !decoder ? "stb for libpng" : is_common ? deflate_stand_in() : NULL;
    if (!decoder) {
        return decode_with_stb(reader, &header, header_size, error);
    }
    if (reader->input.seekable) { /* the decoder reports any damage */
        read_late_metadata(reader, &header, input_position(&reader->input) + header_size, NULL);
    }
    return reader_use(reader, decoder, error);
}

const Decoder png_decoder = {.open = open_png, .next = reader_next_file};

void png_describe(char *text, size_t size) {
    const Deflater *deflater = fastest_deflater();
    snprintf(text, size, "%s%s%s", libpng_decoder() ? "libpng" : stb_description(), deflater ? " with " : "",
             deflater ? deflater->name : "");
}
