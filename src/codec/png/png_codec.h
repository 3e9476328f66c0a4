/* PNG. header.c reads the chunks before the pixels and picks a decoder: our own over a fast inflate for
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

/* These start from the untouched input, with reader->info already filled in. */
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
