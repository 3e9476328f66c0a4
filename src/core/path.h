/* Parts of file names. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* What follows the last dot of the base name; the empty end of `path` if there is no extension. */
static inline const char *path_extension(const char *path) {
    const char *base = path_base(path), *dot = strrchr(base, '.');
    return dot && dot != base ? dot + 1 : base + strlen(base);
}

/* How messages name an input. */
static inline const char *path_of_input(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static inline bool path_is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}
