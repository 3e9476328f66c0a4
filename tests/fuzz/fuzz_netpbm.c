#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (is_read_by(&netpbm_decoder, data, size)) {
        read_as_image(data, size);
    }
    return 0;
}
