/* JPEG. segments.c reads and writes all that is not pixels; libjpeg, or else stb, does the rest. */
#pragma once

#include "codec/format.h"

/* The second bytes of markers. */
enum { SOF0 = 0xc0, DHT = 0xc4, DAC = 0xcc, SOF15 = 0xcf, RST0, RST7 = 0xd7, EOI = 0xd9, SOS, DQT };
enum { APP0 = 0xe0, APP1, APP2 };

/* Below FULL_CHROMA_QUALITY, colour is stored at half the resolution. */
enum { DEFAULT_JPEG_QUALITY = 92, FULL_CHROMA_QUALITY = 91 };

/* Fills reader->info from the segments before the first scan, and leaves them in the input. */
bool jpeg_read_segments(Reader *reader, Error *error);

/* Writes the start of the file: SOI, JFIF, EXIF and the colour profile. */
bool jpeg_write_segments(Writer *writer, const Metadata *metadata, Error *error);

/* Both are NULL if the library is missing. The encoder starts after jpeg_write_segments. */
const Decoder *libjpeg_decoder(void);
const Encoder *libjpeg_encoder(void);
