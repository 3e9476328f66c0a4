#include "cli/study/document.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/memory.h"
#include "core/path.h"
#include "imgconv_tool.h"

bool document_save(const char *path, void (*print)(FILE *file, const void *content), const void *content,
                   Error *error) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    bool printed = file != NULL;
    if (file) {
        print(file, content);
        printed = !ferror(file);
        printed = fclose(file) == 0 && printed;
    }
    fflush(stdout); /* the file may be standard output; main reports a failure */
    const bool saved =
        printed ? tool_write_file(path, text, size, error) : FAIL(error, "%s: out of memory", path);
    free(text);
    return saved;
}

bool document_check_place(const char *path, Error *error) {
    if (strcmp(path, "-") == 0 || access(path, W_OK) == 0) {
        return true;
    }
    char *folder = format_text(error, "%.*s.", (int)(path_base(path) - path), path);
    const bool writable =
        folder && (access(folder, W_OK) == 0 || FAIL(error, "%s: cannot write: %s", path, strerror(errno)));
    free(folder);
    return writable;
}
