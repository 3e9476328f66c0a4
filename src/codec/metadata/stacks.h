/* The descriptions by which OME, ImageJ and tifffile make the pages of a TIFF a stack with axes. */
#pragma once

#include "codec/metadata/metadata.h"

/* How notes name a description; NULL unless it is a stack's. */
const char *stack_label(const char *description);

bool stack_is_of_microscope(const char *description); /* OME's or ImageJ's */

/* How many pages of `page_samples` follow each other where only the first is listed; 1 if the description
 * does not say so. ImageJ's can mean that only in a file with a single directory. */
uint64_t stack_unlisted_pages(const char *description, uint64_t page_samples, bool is_only_directory);

/* Sets the metadata's stack, if a description of the TIFF page gives axes. */
void stack_read_axes(Metadata *metadata, const ImageFormat *page);

void stack_fit_description(Blob *description, Metadata *metadata, const Change *change);

/* ImageJ's labels, colour tables and selections. Returns whether selections had to go. */
bool stack_fit_imagej(Blob *sizes, Blob *data, const Stack *stack, const Change *change, bool has_moved);
