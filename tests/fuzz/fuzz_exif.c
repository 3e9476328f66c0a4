#include "codec/metadata/exif.h"
#include "codec/metadata/fit.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Metadata metadata = metadata_new("fuzz", FUZZ_MEMORY, NULL);
    exif_adopt(&metadata, data, size);
    REQUIRE(metadata.orientation >= 0 && metadata.orientation <= 8);
    REQUIRE(isfinite(metadata.x_dpi) && isfinite(metadata.y_dpi));
    const ImageFormat image = {9, 7, 3, IMGCONV_U8, UINT8_MAX, false};
    metadata_fit(&metadata, &(Change){image, image, .left = 1, .top = 2});
    write_everywhere(&image, &metadata);
    metadata_free(&metadata);
    return 0;
}
