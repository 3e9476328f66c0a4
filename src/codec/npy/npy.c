#include "codec/npy/npy.h"

#include <stdlib.h>

#include "codec/io/bytes.h"

enum { MAGIC_SIZE = 8, MAX_HEADER = 4096, CHUNK = 4096 };

#define FAIL_HEADER(error) FAIL(error, "the .npy header is damaged")

/* The value of a key in the header's Python dictionary, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": \t") : "";
}

static bool parse_type(const char *text, NpyArray *array, Error *error) {
    const size_t length = strspn(text, "<>|=0123456789abcefimuMOSUV");
    const char *code = text + (length > 0 && strchr("<>|=", text[0]));
    if (text + length == code + 2) {
        array->big_endian = text[0] == '>' || (text[0] != '<' && HOST_IS_BIG_ENDIAN);
        array->element = (StoredType){code[0], (size_t)(code[1] - '0')};
        const char *sizes = code[0] == 'b'          ? "1"
                            : code[0] == 'f'        ? "248"
                            : strchr("ui", code[0]) ? "1248"
                                                    : "";
        if (strchr(sizes, code[1])) {
            return true;
        }
    }
    if (text[0] == '[') {
        return FAIL(error, "a structured array is not supported; save one of its fields");
    }
    return length == 0
               ? FAIL_HEADER(error)
               : FAIL(error,
                      "the dtype '%.*s' is not supported; use booleans, integers or floats of up to 64 bits",
                      (int)MIN(length, 16), text);
}

static bool parse_shape(const char *text, NpyArray *array, Error *error) {
    if (*text++ != '(') {
        return FAIL_HEADER(error);
    }
    array->count = 1;
    for (text += strspn(text, " "); is_digit(*text); text += strspn(text, "L, ")) {
        if (array->axes == NPY_MAX_AXES) {
            return FAIL(error, "the array has more than %d axes", NPY_MAX_AXES);
        }
        const int64_t side = strtoll(text, NULL, 10);
        text += strspn(text, "0123456789");
        if (side > MAX_SIDE) {
            return FAIL(error, "an axis is over the limit of %d", MAX_SIDE);
        }
        array->shape[array->axes++] = side;
        array->count = size_product(array->count, (size_t)side);
    }
    return *text == ')' ? array->count > 0 || FAIL(error, "the array is empty") : FAIL_HEADER(error);
}

bool npy_read_header(Input *input, NpyArray *array, Error *error) {
    uint8_t prefix[MAGIC_SIZE + 4];
    *array = (NpyArray){0};
    if (!input_read(input, prefix, MAGIC_SIZE, error)) {
        return false;
    }
    const int version = prefix[MAGIC_SIZE - 2];
    if (version < 1 || version > 3) {
        return FAIL(error, "version %d of .npy is not supported", version);
    }
    const size_t length_size = version == 1 ? 2 : 4;
    if (!input_read(input, prefix + MAGIC_SIZE, length_size, error)) {
        return false;
    }
    const size_t length = load_little(prefix + MAGIC_SIZE, length_size);
    char header[MAX_HEADER + 1];
    if (!(length <= MAX_HEADER || FAIL_HEADER(error)) || !input_read(input, header, length, error)) {
        return false;
    }
    header[length] = '\0';
    const char *order = value_of(header, "fortran_order");
    array->fortran_order = strncmp(order, "True", 4) == 0;
    array->position = input_position(input);
    return (array->fortran_order || strncmp(order, "False", 5) == 0 || FAIL_HEADER(error)) &&
           parse_type(value_of(header, "descr"), array, error) &&
           parse_shape(value_of(header, "shape"), array, error) &&
           input_check_left(input, size_product(array->count, array->element.size), error);
}

static bool check_range(StoredType element, const int64_t *values, size_t count, Error *error) {
    for (size_t i = 0; element.kind == 'u' && element.size == 8 && i < count; i++) {
        if (values[i] < 0) {
            return FAIL(error, "a uint64 value is over the limit of 2^63 - 1");
        }
    }
    return true;
}

bool npy_read_elements(Input *input, const NpyArray *array, uint64_t first, size_t count, SampleType type,
                       void *to, Error *error) {
    const size_t size = array->element.size;
    const bool direct = is_stored_as(array->element, type);
    for (size_t done = 0; done < count;) {
        int64_t chunk[CHUNK];
        uint8_t *stored = direct ? to : (uint8_t *)chunk;
        const size_t length = direct ? count : MIN(count - done, CHUNK);
        if (!input_fetch(input, array->position + (first + done) * size, stored, length * size, error)) {
            return false;
        }
        copy_in_order(stored, stored, length, size, array->big_endian);
        if (!check_range(array->element, (const int64_t *)stored, length, error)) {
            return false;
        }
        if (!direct) {
            widen_stored(array->element, chunk, type, (uint8_t *)to + done * sample_size(type), 1, length);
        }
        done += length;
    }
    return true;
}

bool npy_read_all(Input *input, const NpyArray *array, SampleType type, void *to, Error *error) {
    if (!array->fortran_order) {
        return npy_read_elements(input, array, 0, array->count, type, to, error);
    }
    const size_t size = sample_size(type);
    int64_t index[NPY_MAX_AXES] = {0};
    for (uint64_t done = 0; done < array->count; done += CHUNK) {
        int64_t chunk[CHUNK];
        const size_t length = MIN(array->count - done, CHUNK);
        if (!npy_read_elements(input, array, done, length, type, chunk, error)) {
            return false;
        }
        for (size_t i = 0; i < length; i++) {
            int64_t place = 0;
            for (int axis = 0; axis < array->axes; axis++) {
                place = place * array->shape[axis] + index[axis];
            }
            memcpy((uint8_t *)to + (size_t)place * size, (const uint8_t *)chunk + i * size, size);
            for (int axis = 0; axis < array->axes; axis++) {
                if (++index[axis] < array->shape[axis]) {
                    break;
                }
                index[axis] = 0;
            }
        }
    }
    return true;
}
