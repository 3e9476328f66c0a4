/* Decoding a TIFF page, a row of strips or tiles at a time. */
#pragma once

#include "codec/tiff/libtiff.h"

#ifdef HAVE_libtiff
/* Completes a page whose samples are described. */
bool tiff_prepare_blocks(Reader *reader, TIFF *tiff, Page *page, Error *error);

uint64_t tiff_page_bytes(const Page *page); /* of uncompressed strips */

/* Unpacks the blocks that start at row `top` into the page's `rows`. */
bool tiff_fill_rows(TiffReader *state, uint32_t top, Error *error);

/* For a page that libtiff decodes whole. */
bool tiff_check_deflated_blocks(TiffReader *state, Error *error);
#endif
