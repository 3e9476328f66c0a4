#include "codec/io/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/threads.h"

static bool try_loading(const Library *library, Error *error) {
    const char *without = getenv("IMGCONV_WITHOUT");
    if (!library->soname) {
        return FAIL(error, "this build has no %s", library->name);
    }
    if (without && strstr(without, library->name)) {
        return FAIL(error, "IMGCONV_WITHOUT names %s", library->name);
    }
    return dynlib_load(library->soname, library->symbols, library->symbol_count, error);
}

bool library_load(Library *library) {
    if (!library->tried) {
        process_lock();
        if (!library->tried) {
            library->loaded = try_loading(library, &library->failure);
            if (library->loaded && library->prepare) {
                library->prepare();
            }
            library->tried = true;
        }
        process_unlock();
    }
    return library->loaded;
}

void library_describe(Library *library, const char *without, char *text, size_t size) {
    if (library_load(library)) {
        snprintf(text, size, "%s", library->name);
    } else {
        snprintf(text, size, "%s: %s", without, library->failure.message);
    }
}
