#include "codec/text/number.h"
#include "fuzz.h"

static void require_exact_round_trip(const uint8_t *bits) {
    double value;
    memcpy(&value, bits, sizeof value);
    char text[NUMBER_TEXT_SIZE + 1];
    *number_print_real(text, value) = '\0';
    Number number;
    const char *end = number_parse(text, '.', &number);
    REQUIRE(end && !*end && (isnan(value) ? isnan(number.real) : number.real == value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= sizeof(double)) {
        require_exact_round_trip(data);
    }
    if (is_read_by(&text_decoder, data, size)) {
        read_as_image(data, size);
        read_as_kernel(data, size);
    }
    return 0;
}
