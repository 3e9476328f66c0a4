/* JPEG. segments.c reads the header and metadata.c reads and writes what describes the picture. libjpeg, or
 * else stb, does the rest. */
#pragma once

#include "codec/format.h"

/* The second bytes of markers. */
enum { SOF0 = 0xc0, DHT = 0xc4, DAC = 0xcc, SOF15 = 0xcf, RST0, RST7 = 0xd7, SOI, EOI, SOS, DQT };
enum { APP0 = 0xe0, APP1, APP2, APP13 = 0xed, APP14, APP15, COM = 0xfe };

/* Below FULL_CHROMA_QUALITY, colour is stored at half the resolution. */
enum { DEFAULT_JPEG_QUALITY = 92, FULL_CHROMA_QUALITY = 91 };

/* Fills reader->info from the segments before the first scan, and leaves in the input those that a decoder
 * needs. */
bool jpeg_read_segments(Reader *reader, Error *error);

/* Moves past a whole JPEG without decoding it, and checks what stb does not. */
bool jpeg_skip(Input *input, Error *error);

enum { MAX_PROFILE_PARTS = 255 };

/* Metadata that is spread over several segments. Start from {0}. */
typedef struct {
    Buffer profile[MAX_PROFILE_PARTS + 1], photoshop;
    int profile_parts;
    size_t size;
    bool is_too_large;
} JpegParts;

/* For an APP or COM segment. Returns whether the decoder needs it too. */
bool jpeg_take_metadata(Reader *reader, JpegParts *parts, int marker, const uint8_t *data, size_t size);
void jpeg_join_parts(Metadata *metadata, JpegParts *parts); /* and frees them */

/* Writes the start of the file: SOI, JFIF and the metadata. */
bool jpeg_write_segments(Writer *writer, const Metadata *metadata, Error *error);

/* Both are NULL if the library is missing. The encoder starts after jpeg_write_segments. */
const Decoder *libjpeg_decoder(void);
const Encoder *libjpeg_encoder(void);
