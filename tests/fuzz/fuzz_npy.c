#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (is_read_by(&npy_decoder, data, size)) {
        read_as_image(data, size);
        read_as_kernel(data, size);
    }
    return 0;
}
