/* Text files that appear whole or not at all. */
#pragma once

#include <stdio.h>

#include "core/error.h"

/* Saves what `print` prints. "-" is standard output. */
bool document_save(const char *path, void (*print)(FILE *file, const void *content), const void *content,
                   Error *error);

/* Fails if the folder that would hold `path` cannot be written, so that long work is not done in vain. */
bool document_check_place(const char *path, Error *error);
