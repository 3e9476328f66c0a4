/* stb_image and stb_image_write, which work on whole images in memory. They check little, so each format's
 * file vets what it passes in. */
#pragma once

#include "codec/format.h"

const char *stb_description(void); /* "stb", or that this build lacks it */

/* Makes the frame resident. reader->info.format says what to produce, and must be the file's size. */
bool stb_decode(Reader *reader, const uint8_t *file, size_t size, Error *error);

/* The parts of an encoder for TGA, HDR or JPEG, whichever the writer's format is. stb_begin checks the
 * limits of stb and of the format and gathers the frame, and stb_end writes it. */
bool stb_begin(Writer *writer, const Metadata *metadata, Error *error);
bool stb_end(Writer *writer, Error *error);

/* As stb_end, with a JPEG's quality, and without the first `skipped` bytes of the file. An HDR is always
 * written from its size on. */
bool stb_encode(Writer *writer, int quality, size_t skipped, Error *error);

bool stb_compress(const uint8_t *bytes, size_t size, int effort, Buffer *out, Error *error);
bool stb_expand(const uint8_t *bytes, size_t size, uint8_t *out, size_t *room); /* leaves the unused room */
