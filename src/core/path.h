/* Parts of file names. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static inline const char *path_base(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* What follows the last dot of the base name; the empty end of `path` if there is no extension. A last "gz"
 * counts together with the extension before it, as in "fits.gz". */
static inline const char *path_extension(const char *path) {
    const char *base = path_base(path), *dot = strrchr(base, '.');
    if (!dot || dot == base) {
        return base + strlen(base);
    }
    const char *earlier =
        strcasecmp(dot, ".gz") == 0 ? memrchr(base + 1, '.', (size_t)(dot - base - 1)) : NULL;
    return (earlier ? earlier : dot) + 1;
}

/* Whether both exist, and are one file or folder. */
static inline bool paths_are_one_file(const char *first, const char *second) {
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_ino == b.st_ino && a.st_dev == b.st_dev;
}

/* Whether it is standard input, a pipe or a device, and so can be read only once. */
static inline bool path_is_stream(const char *path) {
    struct stat status;
    return strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

/* How messages name an input. */
static inline const char *path_of_input(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static inline bool path_is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* Whether an output, which may be NULL, is standard output and that is a terminal. */
static inline bool path_is_terminal(const char *output) {
    return output && path_is_standard_output(output) && isatty(STDOUT_FILENO);
}
