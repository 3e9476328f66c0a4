/* Finding the directories of a TIFF that hold pictures, among its previews, overviews and masks. */
#pragma once

#include "codec/metadata/directory.h"

typedef struct {
    TiffFile file;
    Directory directory;    /* of the current page; free its entries */
    uint64_t at;            /* where that lies */
    uint64_t next;          /* in the main chain */
    uint64_t visited_count; /* the directories of the main chain that have been read */
    uint64_t milestone;     /* one of those, which a circular chain comes back to */
    uint64_t mask_at;       /* where the directory of the current page's mask lies, or 0 */
    double width, height;   /* of the current page */
    /* What the last call skipped: an overview or preview; an image of its own, such as a slide's label; a
     * mask that belongs to no page. */
    bool passed_preview, passed_image, passed_mask;
} TiffPages;

bool tiff_is_camera_raw(Input *input); /* the input is seekable */

bool tiff_pages_open(TiffPages *pages, Input *input, Error *error);

/* The first call always finds a page: if all are previews or masks, the first of them. */
bool tiff_pages_next(TiffPages *pages, bool *found, Error *error);

/* Makes the directory at `at` the current page and the last, whatever it holds. */
bool tiff_pages_go_to(TiffPages *pages, uint64_t at, Error *error);
