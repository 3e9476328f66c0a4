/* The descriptions by which OME, ImageJ and tifffile make the pages of a TIFF a stack with axes. */
#pragma once

#include "codec/metadata/metadata.h"

/* How notes name a description; NULL unless it is a stack's. */
const char *stack_label(const char *description);

/* How many pages of `page_samples` lie in a file that lists only the first; 1 if the description does not
 * allow for that. */
uint64_t stack_unlisted_pages(const char *description, uint64_t page_samples);

void stack_fit_description(Blob *description, const Metadata *metadata, const Change *change);

/* ImageJ's labels, colour tables and selections. Returns whether selections had to go. */
bool stack_fit_imagej(Blob *sizes, Blob *data, bool has_moved);
