#include "core/dynlib.h"

#include <dlfcn.h>
#include <string.h>

bool dynlib_load(const char *soname, const Symbol *symbols, size_t count, Error *error) {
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
