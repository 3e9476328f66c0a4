/* PNG. header.c reads the chunks around the pixels and picks a decoder: our own over a fast inflate for
 * the common kinds, libpng for the rest, and stb where libpng is missing. */
#pragma once

#include "codec/format.h"

#define PNG_FILE_SIGNATURE "\x89PNG\r\n\x1a\n"

/* A chunk is its length and name, its data, and the CRC of name and data. */
enum { PNG_SIGNATURE_SIZE = 8, PNG_CHUNK_HEAD = 8, PNG_CHUNK_CRC = 4 };

enum { PNG_HAS_PALETTE = 1, PNG_HAS_COLOUR = 2, PNG_HAS_ALPHA = 4 }; /* the bits of the colour type */

static inline bool png_chunk_is(const uint8_t *chunk, const char *name) {
    return memcmp(chunk + 4, name, 4) == 0;
}

bool png_check_chunk_head(const uint8_t *chunk, Error *error);
bool png_check_crc(const uint8_t *chunk, uint32_t computed, const uint8_t *stored, Error *error);

/* A small letter marks a chunk that the pixels can do without. Of those, only tRNS changes them. */
static inline bool png_is_ancillary(const uint8_t *chunk) {
    return (chunk[4] & ' ') != 0;
}

typedef struct {
    int64_t width, height;
    int depth, colour_type;
    bool interlaced, has_transparency;
    uint8_t palette[256][3];
} PngHeader;

/* Whether a chunk holds metadata that is worth reading. */
bool png_is_wanted(const uint8_t *chunk);

/* Takes an ancillary chunk, whose CRC is right, into the reader's metadata. */
void png_take_metadata(Reader *reader, const PngHeader *header, const uint8_t *chunk);

/* For each chunk that a decoder passes after the pixels, where a pipe could not be searched beforehand. */
void png_pass_late_chunk(const Reader *reader, const uint8_t *chunk);

bool png_put_metadata(Buffer *out, const Metadata *metadata, const ImageFormat *image, Error *error);

/* These append as buffer_put does. A chunk is begun, which returns its start, given its data, then ended. */
size_t png_begin_chunk(Buffer *out, const char *name);
void png_end_chunk(Buffer *out, size_t start);
void png_put_chunk(Buffer *out, const char *name, const void *data, size_t size);

/* These start from a header without metadata, with reader->info already filled in. */
extern const Decoder png_stream_decoder;
const Decoder *libpng_decoder(void); /* NULL if the library is missing */

/* Filters work on rows that have PNG_ROW_MARGIN zeros before them and as many spare bytes after. */
enum { PNG_ROW_MARGIN = 16 };
typedef enum { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH } PngFilter;

void png_unfilter(PngFilter filter, uint8_t *row, const uint8_t *filtered, const uint8_t *above, size_t size,
                  size_t pixel_size);

/* For any filter but the average, which is never worth writing. */
void png_filter(PngFilter filter, uint8_t *filtered, const uint8_t *row, const uint8_t *above, size_t size,
                size_t pixel_size);
