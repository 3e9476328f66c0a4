/* Formats that are not read. Their files are refused by name, with a command that converts them. */
#pragma once

#include "codec/io/input.h"

/* Fails if the first bytes are those of such a file, or if there are none. `path` may be empty. */
bool foreign_check_content(Input *input, const char *path, Error *error);

/* Fails for a file that begins like a format that is read, but whose extension says otherwise. */
bool foreign_check_wrapped(const uint8_t *head, size_t size, const char *path, Error *error);

bool foreign_refuse_raw(const char *path, Error *error); /* for a TIFF that turns out to be a camera's */
