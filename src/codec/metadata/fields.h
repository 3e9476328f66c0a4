/* Making the directories of a TIFF page or an EXIF block, in the machine's byte order. */
#pragma once

#include "codec/metadata/directory.h"

/* Start from {0}. After a failure nothing more is added, and fields_check reports it. */
typedef struct {
    Buffer list, values;
    Error failure;
    bool lost_maker_note, lost_damaged; /* in fields_copy */
} Fields;

/* These add to the main directory. Of two fields with one tag, the first counts, but tifffile
 * gives a page two descriptions. */
void fields_add(Fields *fields, int tag, int type, const void *values, size_t size);

/* `count` whole numbers: those in `list`, or else all `value`. Nothing is added for a count of 0. */
void fields_add_wholes(Fields *fields, int tag, int type, size_t count, const uint64_t *list, uint64_t value);

bool fields_have(const Fields *fields, int tag);

/* Copies the wanted entries of a main directory, and the directories that they lead to, up to `limit` bytes.
 * A maker note stays behind, since it points into the file where it lay. */
void fields_copy(Fields *fields, const Directory *directory, bool (*wanted)(int tag), size_t limit);

bool fields_check(const Fields *fields, Error *error);

/* Appends the directories to `out`, which starts at `base` in the file. */
bool fields_store(Fields *fields, bool big, bool is_last, uint64_t base, Buffer *out, Error *error);

/* Fills in the 8 or 16 bytes that start a file. */
void fields_store_header(uint8_t *header, bool big, uint64_t first_directory);

void fields_free(Fields *fields);
