/* Temporary files that a signal handler can find and remove. */
#pragma once

#include <sys/types.h>

#include "core/error.h"

typedef struct Temporary Temporary;

/* Creates a hidden file in the folder of `target`, open for reading and writing. */
Temporary *temporary_create(const char *target, mode_t mode, int *descriptor, Error *error);
const char *temporary_path(const Temporary *temporary);

/* Removes whatever still lies under the temporary name. */
void temporary_remove(Temporary *temporary);
