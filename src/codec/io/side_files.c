#include "codec/io/side_files.h"

#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "core/path.h"

/* Looks for `path` with its last `dropped` letters replaced by `ending`. */
static bool find(char found[PATH_MAX], const char *path, size_t dropped, const char *ending) {
    return snprintf(found, PATH_MAX, "%.*s%s", (int)(strlen(path) - dropped), path, ending) < PATH_MAX &&
           access(found, F_OK) == 0;
}

static bool may_be_map(const char *path) {
    const char *extension = path_extension(path);
    return strncasecmp(extension, "tif", 3) == 0 || strncasecmp(extension, "jp", 2) == 0 ||
           strcasecmp(extension, "png") == 0;
}

/* A world file's extension is the first and last letters of its image's, and a w. */
static bool find_world_file(char found[PATH_MAX], const char *path) {
    const char *extension = path_extension(path);
    const size_t length = strlen(extension);
    return may_be_map(path) &&
           (find(found, path, length,
                 (char[]){extension[0], extension[length - 1], extension[0] < 'a' ? 'W' : 'w', 0}) ||
            find(found, path, length, "wld"));
}

void note_side_files(const char *input, const char *output, const Notes *notes) {
    char found[PATH_MAX], own[PATH_MAX];
    if (find_world_file(found, input) && !find_world_file(own, output)) {
        note(notes, "%s gives the place on the map, and is not copied for the result", found);
    }
    if (may_be_map(output) && (find(found, output, 0, ".ovr") || find(found, output, 0, ".aux.xml"))) {
        note(notes, "%s is older than the result; map programs may show its overviews or statistics", found);
    }
}
