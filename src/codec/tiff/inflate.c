#include "codec/tiff/inflate.h"

#include "codec/io/bytes.h"
#include "core/strides.h"

#define FAIL_DAMAGED(error)                                                                                  \
    FAIL(error, "cannot decode the TIFF: its pixels do not decompress or fail their checksum")

bool inflater_begin(Inflater *inflater, Input *input, uint64_t at, uint64_t size, Error *error) {
    inflater_close(inflater);
    inflater->input = input;
    inflater->at = at;
    inflater->left = size;
    inflater->flow = (Flow){.in = inflater->window};
    return (inflater->stream = fastest_deflater()->inflate_open(WRAPPER_ZLIB, error)) != NULL;
}

static bool refill(Inflater *inflater, Error *error) {
    const uint64_t in_file = inflater->input->size - MIN(inflater->at, inflater->input->size);
    const size_t size = (size_t)MIN(MIN(inflater->left, in_file), sizeof inflater->window);
    if (size == 0) {
        return inflater->left > 0 ? FAIL_TRUNCATED(error) : FAIL_DAMAGED(error);
    }
    inflater->flow.in = inflater->window;
    inflater->flow.in_size = size;
    inflater->at += size;
    inflater->left -= size;
    return input_fetch(inflater->input, inflater->at - size, inflater->window, size, error);
}

/* Fills `to`, or leaves flow.out_size of it where the stream ends. */
static bool inflate_into(Inflater *inflater, uint8_t *to, size_t size, Error *error) {
    Flow *flow = &inflater->flow;
    flow->out = to;
    flow->out_size = size;
    while (flow->out_size > 0 && !flow->ended) {
        const size_t before = flow->in_size + flow->out_size;
        if (!fastest_deflater()->inflate(inflater->stream, flow)) {
            return FAIL_DAMAGED(error);
        }
        const bool is_stuck = flow->in_size + flow->out_size == before && !flow->ended;
        if (is_stuck && !(flow->in_size == 0 ? refill(inflater, error) : FAIL_DAMAGED(error))) {
            return false;
        }
    }
    return true;
}

bool inflater_read(Inflater *inflater, uint8_t *to, size_t size, Error *error) {
    enum { MOST_AT_ONCE = 1 << 30 }; /* the libraries count in 32 bits */
    for (size_t done = 0; done < size; done += MOST_AT_ONCE) {
        if (!inflate_into(inflater, to + done, MIN(size - done, MOST_AT_ONCE), error)) {
            return false;
        }
        if (inflater->flow.out_size > 0) {
            return FAIL_DAMAGED(error);
        }
    }
    return true;
}

bool inflater_end(Inflater *inflater, Error *error) {
    uint8_t surplus[4096]; /* some writers fill up the last strip */
    bool ok = true;
    while (ok && !inflater->flow.ended) {
        ok = inflate_into(inflater, surplus, sizeof surplus, error);
    }
    inflater->flow.out = NULL;
    return ok;
}

void inflater_close(Inflater *inflater) {
    if (inflater->stream) {
        fastest_deflater()->inflate_close(inflater->stream);
    }
    inflater->stream = NULL;
}

#define ADD_UP(Type)                                                                                         \
    for (size_t c = 0; c < channels; c++) {                                                                  \
        Type sum = 0;                                                                                        \
        for (size_t i = c; i < count; i += channels) {                                                       \
            ((Type *)row)[i] = sum += ((Type *)row)[i];                                                      \
        }                                                                                                    \
    }

static void add_up(void *row, size_t count, size_t size, size_t channels) {
    switch (size) {
    case 1: ADD_UP(uint8_t) break;
    case 2: ADD_UP(uint16_t) break;
    case 4: ADD_UP(uint32_t) break;
    default: ADD_UP(uint64_t) break;
    }
}

void tiff_decode_row(const RowCoding *coding, uint8_t *row, size_t size, uint8_t *scratch) {
    const size_t sample = coding->sample_size, count = size / sample;
    if (coding->predictor != PREDICTS_FLOATS) {
        copy_in_order(row, row, count, sample, coding->big_endian);
        if (coding->predictor == PREDICTS_WHOLES) {
            add_up(row, count, sample, coding->channels);
        }
        return;
    }
    /* The highest bytes of all samples come first, then the next highest. */
    add_up(memcpy(scratch, row, size), size, 1, coding->channels);
    for (size_t byte = 0; byte < sample; byte++) {
        strides_copy(row + (HOST_IS_BIG_ENDIAN ? byte : sample - 1 - byte), (ptrdiff_t)sample,
                     scratch + byte * count, 1, count, 1);
    }
}
