/* NumPy's .npy, version 1, in C order. The frames of a stack make its first axes. */
#include <stdio.h>

#include "codec/format.h"
#include "codec/io/stored.h"

enum {
    PREFIX_SIZE = 10,
    LEAST_HEADER_SIZE = 128,
    LONGEST_HEADER = 320,
    COUNT_LENGTH = sizeof "2147483647, "
};

typedef struct {
    ImageFormat image; /* of the first frame */
    bool has_channel_axis;
    size_t header_size;
    int64_t stated_frames; /* by the header as it was first written */
} NpyWriter;

static bool has_planes(const Writer *writer) {
    return writer->options.layout && strstr(writer->options.layout, "ch");
}

/* The first header leaves room for a count of frames, so that it can be written again with that in the place
 * of its stack. */
static void make_header(const Writer *writer, const Stack *stack, char header[LONGEST_HEADER + 1]) {
    NpyWriter *npy = writer->state;
    const ImageFormat *image = &npy->image;
    const StoredType element = stored_type_of(image->type);
    const bool planar = has_planes(writer);
    char channels[16] = "", fields[LONGEST_HEADER - PREFIX_SIZE] = "";
    if (image->channels > 1 || npy->has_channel_axis) {
        snprintf(channels, sizeof channels, planar ? "%d, " : ", %d", image->channels);
    }
    append_text(fields, sizeof fields, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                element.size == 1 ? '|' : '<', element.kind, element.size);
    for (int i = 0; i < stack->count; i++) {
        append_text(fields, sizeof fields, "%lld, ", (long long)stack->sides[i]);
    }
    append_text(fields, sizeof fields, "%s%d, %d%s), }", planar ? channels : "", image->height, image->width,
                planar ? "" : channels);
    if (npy->header_size == 0) {
        npy->header_size = MAX(ROUND_UP(PREFIX_SIZE + strlen(fields) + COUNT_LENGTH, 64), LEAST_HEADER_SIZE);
    }
    const size_t length = npy->header_size - PREFIX_SIZE;
    memcpy(header, "\x93NUMPY\1", PREFIX_SIZE - 2);
    store_number((uint8_t *)header + PREFIX_SIZE - 2, 2, false, length);
    snprintf(header + PREFIX_SIZE, LONGEST_HEADER + 1 - PREFIX_SIZE, "%-*s\n", (int)length - 1, fields);
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    NpyWriter *npy = writer->state;
    const ImageFormat *image = &writer->image, *first = &npy->image;
    const bool is_first = writer->frames == 1;
    char header[LONGEST_HEADER + 1];
    if (is_first) {
        const Stack stack = metadata->stack.doubt ? (Stack){0} : metadata->stack;
        *npy = (NpyWriter){*image, metadata->has_channel_axis, .stated_frames = stack_frames(&stack)};
        make_header(writer, &stack, header);
    }
    if (image->width != first->width || image->height != first->height ||
        image->channels != first->channels || image->type != first->type) {
        return FAIL(error,
                    "the planes of an array are all alike, but frame %d differs from the first in size or "
                    "type; .tif holds such frames",
                    writer->frames);
    }
    if (image->channels > 1 && writer->options.layout && strstr(writer->options.layout, "cd")) {
        return FAIL(error, "a stack is written plane by plane, so its channels cannot come before its depth; "
                           "use --layout dchw or dhwc");
    }
    return (writer->frames <= npy->stated_frames || output_is_seekable(&writer->output) ||
            FAIL(error, "a .npy header counts its planes, so this stack needs a file, not a pipe")) &&
           raster_begin(writer, header, is_first ? npy->header_size : 0,
                        (Raster){.planar = has_planes(writer)}, error);
}

/* Frames that are not the stack that the first one announced become one axis. */
static bool finish(Writer *writer, Error *error) {
    const NpyWriter *npy = writer->state;
    char header[LONGEST_HEADER + 1];
    make_header(writer, &(Stack){.count = writer->frames > 1, .sides = {writer->frames}}, header);
    return writer->frames == npy->stated_frames ||
           (output_is_seekable(&writer->output)
                ? output_write_at(&writer->output, 0, header, npy->header_size, error)
                : FAIL(error, "the input has fewer planes than it says, so the .npy header is wrong"));
}

const Encoder npy_encoder = {.state_size = sizeof(NpyWriter),
                             .begin = begin,
                             .encode = raster_encode,
                             .append = raster_append,
                             .end = raster_end,
                             .finish = finish};
