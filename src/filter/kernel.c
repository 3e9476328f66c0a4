#include "filter/kernel.h"

#include <string.h>

#include "core/memory.h"

static const BuiltinKernel builtins[] = {
#include "builtin_kernels.inc"
};

const BuiltinKernel *builtin_kernel_at(int index) {
    return (size_t)index < COUNT_OF(builtins) ? &builtins[index] : NULL;
}

const BuiltinKernel *builtin_kernel_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(builtins); i++) {
        const size_t length = strlen(builtins[i].name);
        if (strncmp(name, builtins[i].name, length) == 0 &&
            (name[length] == '\0' || strcmp(name + length, ".txt") == 0)) {
            return &builtins[i];
        }
    }
    return NULL;
}
