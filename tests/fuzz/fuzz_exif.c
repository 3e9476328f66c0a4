#include "codec/exif.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Metadata metadata = {0};
    Error error;
    int orientation = 1;
    REQUIRE(exif_adopt(&metadata, data, size, &orientation, &error));
    REQUIRE(orientation >= 1 && orientation <= 8);
    REQUIRE(isfinite(metadata.x_dpi) && isfinite(metadata.y_dpi));
    REQUIRE(metadata.exif.size == 0 || metadata.exif.size == size);
    buffer_free(&metadata.exif);
    return 0;
}
