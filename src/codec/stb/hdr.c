/* Radiance HDR through stb, which would accept a truncated file or never return from it. */
#include <stdlib.h>

#include "codec/stb/stb.h"
#include "codec/text/number.h"

enum { MIN_CODED_WIDTH = 8, MAX_CODED_WIDTH = 32767, MAX_SIZE_LINE = 64 };

bool hdr_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "#?RADIANCE\n") || BEGINS_WITH(head, size, "#?RGBE\n");
}

/* Sets `*at` to the first row. */
static bool parse_size(const Buffer *file, int64_t *width, int64_t *height, size_t *at, Error *error) {
    const uint8_t *blank = memmem(file->data, file->size, "\n\n", 2), *end = file->data + file->size;
    const uint8_t *line_end = blank ? memchr(blank + 2, '\n', (size_t)(end - blank - 2)) : NULL;
    if (!line_end) {
        return FAIL_TRUNCATED(error);
    }
    char line[MAX_SIZE_LINE] = "", *rest = line;
    memcpy(line, blank + 2, MIN((size_t)(line_end - blank - 2), sizeof line - 1));
    if (strncmp(line, "-Y ", 3) == 0) {
        *height = strtoll(line + 3, &rest, 10);
    }
    if (rest == line || strncmp(rest, " +X ", 4) != 0) {
        return FAIL(error, "only HDR images stored as -Y height +X width are supported");
    }
    *width = strtoll(rest + 4, NULL, 10);
    *at = (size_t)(line_end + 1 - file->data);
    return true;
}

/* The lines between the first and the empty one. */
static void take_header(const Buffer *file, Metadata *metadata) {
    const char *line = (const char *)memchr(file->data, '\n', file->size) + 1;
    for (size_t size; *line != '\n'; line += size + 1) {
        size = (size_t)((const char *)memchr(line, '\n',
                                             file->size - (size_t)(line - (const char *)file->data)) -
                        line);
        const bool is_exposure = BEGINS_WITH(line, size, "EXPOSURE=");
        const bool is_essential =
            is_exposure || BEGINS_WITH(line, size, "PRIMARIES=") || BEGINS_WITH(line, size, "COLORCORR=");
        Number exposure = {0};
        if (is_exposure) {
            number_parse(line + strlen("EXPOSURE=") + strspn(line + strlen("EXPOSURE="), " "), '.',
                         &exposure);
        }
        if (!BEGINS_WITH(line, size, "FORMAT=") && exposure.real != 1) {
            const char *label = is_exposure ? "Radiance exposure" : NULL;
            metadata_add(metadata, (Blob){BLOB_RADIANCE_LINE, .label = label, .is_essential = is_essential},
                         line, size);
        }
    }
}

static bool starts_coded_row(const Buffer *file, size_t at) {
    return at + 4 <= file->size && file->data[at] == 2 && file->data[at + 1] == 2 && file->data[at + 2] < 128;
}

static bool check_rows(const Buffer *file, size_t at, const ImageFormat *format, Error *error) {
    const size_t width = (size_t)format->width;
    if (width < MIN_CODED_WIDTH || width > MAX_CODED_WIDTH || !starts_coded_row(file, at)) {
        return at + 4 * width * (size_t)format->height <= file->size || FAIL_TRUNCATED(error);
    }
    for (int y = 0; y < format->height; y++) {
        bool damaged = at + 4 <= file->size && !starts_coded_row(file, at);
        at += 4;
        for (size_t done = 0; !damaged && done < 4 * width;) {
            if (at >= file->size) {
                return FAIL_TRUNCATED(error);
            }
            const size_t code = file->data[at], count = code > 128 ? code - 128 : code;
            damaged = count == 0 || done % width + count > width;
            at += 1 + (code > 128 ? 1 : count);
            done += count;
        }
        if (damaged) {
            return FAIL(error, "row %d is damaged", y + 1);
        }
    }
    return at <= file->size || FAIL_TRUNCATED(error);
}

static bool open_hdr(Reader *reader, Error *error) {
    const Buffer *file = &reader->input.window;
    int64_t width = 0, height = 0;
    size_t at = 0;
    if (!reader_load(reader, error) || !parse_size(file, &width, &height, &at, error)) {
        return false;
    }
    take_header(file, &reader->info.metadata);
    return reader_set_picture(reader, width, height, 3, IMGCONV_F32, false, error) &&
           check_rows(file, at, &reader->info.format, error) &&
           stb_decode(reader, file->data, file->size, error);
}

const Decoder hdr_decoder = {.open = open_hdr};

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    if (!stb_begin(writer, metadata, error)) {
        return false;
    }
    Buffer header = {0};
    buffer_put_text(&header, "#?RADIANCE\n");
    EACH_BLOB_OF (BLOB_RADIANCE_LINE, line, metadata) {
        buffer_put(&header, line->bytes.data, line->bytes.size);
        buffer_put_text(&header, "\n");
    }
    buffer_put_text(&header, "FORMAT=32-bit_rle_rgbe\n\n");
    return output_write_parts(&writer->output, &header, error);
}

static bool end(Writer *writer, Error *error) {
    /* The format has no sign, and stb would turn what it cannot hold into noise. */
    const float largest = 0x1.fep126f;
    float *samples = (float *)writer->pixels;
    bool clamped = false;
    for (size_t i = 0; i < image_bytes(&writer->image) / sizeof *samples; i++) {
        if (!(samples[i] >= 0 && samples[i] <= largest)) {
            samples[i] = samples[i] > 0 ? largest : 0;
            clamped = true;
        }
    }
    if (clamped) {
        note(writer->options.notes,
             ".hdr holds no negative or infinite values, so they were clamped; .pfm keeps them");
    }
    return stb_end(writer, error);
}

const Encoder hdr_encoder = {.begin = begin, .end = end};
