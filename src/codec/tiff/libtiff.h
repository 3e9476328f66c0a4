/* libtiff, loaded when it is needed, over an Input and with its complaints as errors. */
#pragma once

#include "codec/format.h"

#ifdef HAVE_libtiff
#include <tiffio.h>

#include "codec/io/library.h"
#include "codec/tiff/inflate.h"
#include "codec/tiff/pages.h"
#include "codec/tiff/samples.h"

#define LIBTIFF_FUNCTIONS(X)                                                                                 \
    X(TIFFSetErrorHandler)                                                                                   \
    X(TIFFSetWarningHandler)                                                                                 \
    X(TIFFClientOpen)                                                                                        \
    X(TIFFClose)                                                                                             \
    X(TIFFGetField)                                                                                          \
    X(TIFFGetFieldDefaulted)                                                                                 \
    X(TIFFSetField)                                                                                          \
    X(TIFFIsTiled)                                                                                           \
    X(TIFFTileRowSize64)                                                                                     \
    X(TIFFScanlineSize64)                                                                                    \
    X(TIFFComputeTile)                                                                                       \
    X(TIFFComputeStrip)                                                                                      \
    X(TIFFReadEncodedTile)                                                                                   \
    X(TIFFReadEncodedStrip)                                                                                  \
    X(TIFFReadScanline)                                                                                      \
    X(TIFFReadRGBAImageOriented)                                                                             \
    X(TIFFSetSubDirectory)                                                                                   \
    X(TIFFGetStrileOffset) X(TIFFGetStrileByteCount) X(TIFFNumberOfStrips) X(TIFFNumberOfTiles)

typedef struct {
    LIBTIFF_FUNCTIONS(LIBRARY_POINTER)
} Libtiff;

extern const Libtiff *const libtiff;

typedef struct {
    TiffSamples samples;
    enum { BY_TILES, BY_STRIPS, BY_ROWS } mode;
    enum { BY_LIBTIFF, BY_INFLATING, AS_STORED } decoding;
    RowCoding coding; /* unless libtiff decodes */
    uint32_t block_width, block_height, strip_rows;
    size_t block_stride;
    uint16_t planes;
    double unstored; /* the value of the samples that a sparse file leaves out */
    uint8_t *block;  /* one strip or tile, as it is stored */
    uint8_t *rows;   /* the image rows that one row of blocks covers, unpacked */
} Page;

typedef struct {
    TIFF *tiff;
    Input *input;
    TiffPages pages;
    Page page;
    uint64_t unlisted, unlisted_done; /* pages that share one directory, and how many came before this one */
    char no_data[400]; /* the first page's no-data value, which also holds for later pages without one */
    Inflater inflater;
    bool truncated, damaged;
    char message[200]; /* libtiff's first complaint */
} TiffReader;

bool libtiff_load(Error *error);

/* Every call of the library goes between these two. The second returns `ok`, unless the library failed. */
TiffReader *libtiff_enter(const Reader *reader);
bool libtiff_leave(bool ok, Error *error);

/* Records whether a call worked. */
bool libtiff_succeeded(bool result);

bool libtiff_open(TiffReader *state, Input *input);

/* Fields of the current page, with TIFF's defaults. */
uint16_t tiff_short(TIFF *tiff, uint32_t tag, uint16_t fallback);
uint32_t tiff_long(TIFF *tiff, uint32_t tag);
/* ---- blocks.c ---- */

/* Completes a page whose samples are described. */
bool tiff_prepare_blocks(Reader *reader, TIFF *tiff, Page *page, Error *error);

uint64_t tiff_page_bytes(const Page *page); /* of uncompressed strips */

/* Unpacks the blocks that start at row `top` into the page's `rows`. */
bool tiff_fill_rows(TiffReader *state, uint32_t top, Error *error);

/* For a page that libtiff decodes whole. */
bool tiff_check_deflated_blocks(TiffReader *state, Error *error);

#endif
