/* Files that are not images, written as safely as those that are. */
#include <string.h>

#include "codec/io/output.h"
#include "imgconv_tool.h"

bool tool_write_file(const char *path, const void *bytes, size_t count, imgconv_error *error) {
    Output output;
    const bool written = output_open(&output, path, error) && output_write(&output, bytes, count, error) &&
                         output_commit(&output, error);
    output_close(&output);
    if (!written) {
        error_prefix(error, strcmp(path, "-") == 0 ? "standard output" : path);
    }
    return written;
}
