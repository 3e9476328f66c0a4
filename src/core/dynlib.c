#include "core/dynlib.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static bool load_one(const char *soname, const Symbol *symbols, size_t count, Error *error) {
    void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    if (!library) {
        return FAIL(error, "%s", dlerror());
    }
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address) {
            dlclose(library);
            return FAIL(error, "%s lacks %s", soname, symbols[i].name);
        }
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return true;
}

bool dynlib_load(const char *sonames, const Symbol *symbols, size_t count, Error *error) {
    char soname[64];
    Error later; /* the first name's failure is the one to report */
    for (int used; sscanf(sonames, "%63s%n", soname, &used) == 1; sonames += used, error = &later) {
        if (load_one(soname, symbols, count, error)) {
            return true;
        }
    }
    return false;
}
