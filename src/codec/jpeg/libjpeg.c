/* JPEG pixels through libjpeg, by rows. Its warnings about damaged data are errors here. */
#include "codec/jpeg/jpeg_codec.h"

#ifdef HAVE_libjpeg
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include <jerror.h>

#include "codec/cmyk.h"
#include "codec/io/library.h"

#define FUNCTIONS(X)                                                                                         \
    X(jpeg_std_error)                                                                                        \
    X(jpeg_destroy)                                                                                          \
    X(jpeg_CreateDecompress)                                                                                 \
    X(jpeg_resync_to_restart)                                                                                \
    X(jpeg_read_header)                                                                                      \
    X(jpeg_has_multiple_scans)                                                                               \
    X(jpeg_start_decompress)                                                                                 \
    X(jpeg_read_scanlines)                                                                                   \
    X(jpeg_finish_decompress)                                                                                \
    X(jpeg_CreateCompress)                                                                                   \
    X(jpeg_set_defaults)                                                                                     \
    X(jpeg_set_quality)                                                                                      \
    X(jpeg_add_quant_table) X(jpeg_start_compress) X(jpeg_write_scanlines) X(jpeg_finish_compress)
DEFINE_LIBRARY("libjpeg",
               JPEG_LIB_VERSION >= 90   ? "libjpeg.so.9"
               : JPEG_LIB_VERSION >= 80 ? "libjpeg.so.8"
               : JPEG_LIB_VERSION >= 70 ? "libjpeg.so.7"
                                        : "libjpeg.so.62",
               FUNCTIONS, NULL);

enum { SOI_SIZE = 2, PIECE_BYTES = 64 << 10 };

/* How a failure inside the library gets back to the call in progress. */
typedef struct {
    struct jpeg_error_mgr manager;
    Error *error;
    jmp_buf failure;
} Escape;

typedef struct {
    struct jpeg_decompress_struct jpeg;
    Escape escape;
    struct jpeg_source_mgr source;
    Reader *reader;
    uint8_t *inks; /* a row of CMYK */
} JpegReader;

static void on_error(j_common_ptr jpeg) {
    Escape *escape = (Escape *)jpeg->err;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    error_set(escape->error, IMGCONV_FAILED, "cannot %s the JPEG: %s",
              jpeg->is_decompressor ? "decode" : "encode", message);
    longjmp(escape->failure, 1);
}

/* Bytes are left over once every block is decoded. Zeros are padding. Anything else is what many phones and
 * webcams leave there, but also what is left when damage made the blocks come out short. */
static void judge_padding(j_decompress_ptr jpeg) {
    const Reader *reader = ((JpegReader *)jpeg)->reader;
    const uint8_t *marker = jpeg->src->next_input_byte;
    if (marker > reader->input.window.data && marker[-1] != 0) {
        READER_NOTE(reader,
                    "stray bytes follow the JPEG's pixels; some cameras write them, but they can also mean "
                    "damage");
    }
}

static void on_message(j_common_ptr jpeg, int level) {
    /* Cameras cause these without harming a pixel. */
    const int code = jpeg->err->msg_code;
    if (level < 0 && code == JWRN_EXTRANEOUS_DATA) {
        judge_padding((j_decompress_ptr)jpeg);
    } else if (code == JTRC_MISC_MARKER) { /* the library skips a segment, and the header has none left */
        const Reader *reader = ((JpegReader *)jpeg)->reader;
        READER_NOTE(reader, "a comment or other metadata that follows the pixels is left out");
    } else if (level < 0 && code != JWRN_JFIF_MAJOR && code != JWRN_NOT_SEQUENTIAL) {
        on_error(jpeg);
    }
}

static struct jpeg_error_mgr *prepare_escape(Escape *escape, Error *error) {
    api.jpeg_std_error(&escape->manager);
    escape->manager.error_exit = on_error;
    escape->manager.emit_message = on_message;
    escape->error = error;
    return &escape->manager;
}

/* In a CMYK JPEG, 0 is full ink. */
static void invert_inks(uint8_t *to, const uint8_t *from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        to[i] = UINT8_MAX - from[i];
    }
}

/* ---- Reading ---- */

static void leave_source_alone(j_decompress_ptr jpeg) {
    (void)jpeg;
}

static boolean on_fill(j_decompress_ptr jpeg) {
    JpegReader *state = (JpegReader *)jpeg;
    state->source.bytes_in_buffer = input_peek(&state->reader->input, 1, &state->source.next_input_byte);
    input_advance(&state->reader->input, state->source.bytes_in_buffer);
    if (state->source.bytes_in_buffer == 0) {
        (void)FAIL_TRUNCATED(state->escape.error);
        longjmp(state->escape.failure, 1);
    }
    return TRUE;
}

static void on_skip(j_decompress_ptr jpeg, long count) {
    size_t left = (size_t)MAX(count, 0);
    while (left > jpeg->src->bytes_in_buffer) {
        left -= jpeg->src->bytes_in_buffer;
        on_fill(jpeg);
    }
    jpeg->src->next_input_byte += left;
    jpeg->src->bytes_in_buffer -= left;
}

static bool start_reading(Reader *reader, JpegReader *state, Error *error) {
    j_decompress_ptr jpeg = &state->jpeg;
    api.jpeg_CreateDecompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    state->reader = reader;
    state->source = (struct jpeg_source_mgr){
        NULL, 0, leave_source_alone, on_fill, on_skip, api.jpeg_resync_to_restart, leave_source_alone};
    jpeg->src = &state->source;
    api.jpeg_read_header(jpeg, TRUE);
    const ImageFormat *format = &reader->info.format;
    if (jpeg->image_width != (JDIMENSION)format->width || jpeg->image_height != (JDIMENSION)format->height ||
        MIN(jpeg->num_components, 3) != MIN(format->channels, 3)) {
        return FAIL(error, "the JPEG's frame header is damaged");
    }
    size_t coefficients = 0; /* all of which are held while there are scans to come */
    for (int c = 0; api.jpeg_has_multiple_scans(jpeg) && c < jpeg->num_components; c++) {
        coefficients +=
            sizeof(JBLOCK) * jpeg->comp_info[c].width_in_blocks * jpeg->comp_info[c].height_in_blocks;
    }
    if (!reader_claim(reader, coefficients, error)) {
        return false;
    }
    api.jpeg_start_decompress(jpeg);
    return jpeg->num_components != 4 || (state->inks = allocate((size_t)format->width, 4, error));
}

static bool open_reader(Reader *reader, Error *error) {
    JpegReader *state = reader->state;
    state->jpeg.err = prepare_escape(&state->escape, error);
    if (setjmp(state->escape.failure)) {
        return false;
    }
    return start_reading(reader, state, error);
}

static void decode_rows(JpegReader *state, const ImageFormat *format, const Rows *rows) {
    for (size_t y = 0; y < (size_t)rows->count; y++) {
        JSAMPROW row = rows->data + y * rows->stride;
        api.jpeg_read_scanlines(&state->jpeg, state->inks ? &state->inks : &row, 1);
        if (state->inks && format->channels == 4) {
            invert_inks(row, state->inks, row_bytes(format));
        } else if (state->inks) {
            cmyk_to_rgb(row, state->inks, format, true);
        }
    }
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    JpegReader *state = reader->state;
    state->escape.error = error;
    if (setjmp(state->escape.failure)) {
        return false;
    }
    decode_rows(state, &reader->info.format, rows);
    return true;
}

static bool finish_reading(Reader *reader, Error *error) {
    JpegReader *state = reader->state;
    state->escape.error = error;
    if (setjmp(state->escape.failure)) {
        return false;
    }
    api.jpeg_finish_decompress(&state->jpeg);
    reader->input.cursor -= state->source.bytes_in_buffer; /* what follows the image is not ours */
    return true;
}

static void close_reader(Reader *reader) {
    JpegReader *state = reader->state;
    api.jpeg_destroy((j_common_ptr)&state->jpeg);
    free(state->inks);
}

const Decoder *libjpeg_decoder(void) {
    static const Decoder decoder = {.state_size = sizeof(JpegReader),
                                    .open = open_reader,
                                    .read = read_rows,
                                    .finish = finish_reading,
                                    .close = close_reader};
    return library_load(&library) ? &decoder : NULL;
}

/* ---- Writing ---- */

typedef struct {
    struct jpeg_compress_struct jpeg;
    Escape escape;
    struct jpeg_destination_mgr destination;
    Output *output;
    size_t skipped; /* the library's SOI, which is written already */
    uint8_t pending[PIECE_BYTES];
} JpegWriter;

static void on_start(j_compress_ptr jpeg) {
    jpeg->dest->next_output_byte = ((JpegWriter *)jpeg)->pending;
    jpeg->dest->free_in_buffer = PIECE_BYTES;
}

static void on_end(j_compress_ptr jpeg) {
    JpegWriter *state = (JpegWriter *)jpeg;
    const size_t size = PIECE_BYTES - jpeg->dest->free_in_buffer - state->skipped;
    if (!output_write(state->output, state->pending + state->skipped, size, state->escape.error)) {
        longjmp(state->escape.failure, 1);
    }
    state->skipped = 0;
}

static boolean on_full(j_compress_ptr jpeg) {
    jpeg->dest->free_in_buffer = 0; /* the library's own count may be stale here */
    on_end(jpeg);
    on_start(jpeg);
    return TRUE;
}

static void repeat_settings(j_compress_ptr jpeg, const Metadata *metadata) {
    for (int c = 0; c < jpeg->num_components; c++) {
        jpeg_component_info *component = &jpeg->comp_info[c];
        const int source = MIN(c, metadata->jpeg_components - 1);
        const bool shares_table = c == 2 && memcmp(metadata->jpeg_tables[1], metadata->jpeg_tables[2],
                                                   sizeof metadata->jpeg_tables[2]) == 0;
        unsigned table[DCTSIZE2];
        for (int i = 0; i < DCTSIZE2; i++) {
            table[i] = metadata->jpeg_tables[source][i];
        }
        component->quant_tbl_no = c - shares_table;
        api.jpeg_add_quant_table(jpeg, component->quant_tbl_no, table, 100, FALSE);
        const bool subsampled = jpeg->num_components == 3 && metadata->jpeg_components == 3;
        component->h_samp_factor = subsampled ? metadata->jpeg_sampling[c][0] : 1;
        component->v_samp_factor = subsampled ? metadata->jpeg_sampling[c][1] : 1;
    }
}

static void start_writing(const Writer *writer, const Metadata *metadata, JpegWriter *state) {
    j_compress_ptr jpeg = &state->jpeg;
    api.jpeg_CreateCompress(jpeg, JPEG_LIB_VERSION, sizeof *jpeg);
    state->destination = (struct jpeg_destination_mgr){NULL, 0, on_start, on_full, on_end};
    jpeg->dest = &state->destination;
    jpeg->image_width = (JDIMENSION)writer->image.width;
    jpeg->image_height = (JDIMENSION)writer->image.height;
    jpeg->input_components = writer->image.channels;
    jpeg->in_color_space = writer->image.channels == 1   ? JCS_GRAYSCALE
                           : writer->image.channels == 3 ? JCS_RGB
                                                         : JCS_CMYK;
    api.jpeg_set_defaults(jpeg);
    jpeg->write_JFIF_header = FALSE;
    const int quality = writer->options.quality > 0 ? writer->options.quality : DEFAULT_JPEG_QUALITY;
    if (writer->options.quality == 0 && metadata->jpeg_components > 0) {
        repeat_settings(jpeg, metadata);
    } else {
        api.jpeg_set_quality(jpeg, quality, TRUE);
        if (quality >= FULL_CHROMA_QUALITY) {
            jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
        }
    }
    api.jpeg_start_compress(jpeg, TRUE);
}

static bool begin_writing(Writer *writer, const Metadata *metadata, Error *error) {
    JpegWriter *state = writer->state;
    state->jpeg.err = prepare_escape(&state->escape, error);
    state->output = &writer->output;
    state->skipped = SOI_SIZE;
    if (setjmp(state->escape.failure)) {
        return false;
    }
    start_writing(writer, metadata, state);
    return true;
}

/* `inks` has room for a row of CMYK, or is NULL. */
static void encode_rows(JpegWriter *state, const Rows *rows, uint8_t *inks) {
    for (size_t y = 0; y < (size_t)rows->count; y++) {
        JSAMPROW row = rows->data + y * rows->stride;
        if (inks) {
            invert_inks(inks, row, (size_t)state->jpeg.image_width * 4);
        }
        api.jpeg_write_scanlines(&state->jpeg, inks ? &inks : &row, 1);
    }
}

static bool append_rows(Writer *writer, const Rows *rows, Buffer *encoded, Error *error) {
    JpegWriter *state = writer->state;
    state->escape.error = error;
    if (writer->image.channels == 4 && !buffer_reserve(encoded, row_bytes(&writer->image), error)) {
        return false;
    }
    if (setjmp(state->escape.failure)) {
        return false;
    }
    encode_rows(state, rows, writer->image.channels == 4 ? encoded->data : NULL);
    return true;
}

static bool end_writing(Writer *writer, Error *error) {
    JpegWriter *state = writer->state;
    state->escape.error = error;
    if (setjmp(state->escape.failure)) {
        return false;
    }
    api.jpeg_finish_compress(&state->jpeg);
    return true;
}

static void close_writer(Writer *writer) {
    api.jpeg_destroy(writer->state);
}

const Encoder *libjpeg_encoder(void) {
    static const Encoder encoder = {.state_size = sizeof(JpegWriter),
                                    .begin = begin_writing,
                                    .append = append_rows,
                                    .end = end_writing,
                                    .close = close_writer};
    return library_load(&library) ? &encoder : NULL;
}
#else
const Decoder *libjpeg_decoder(void) {
    return NULL;
}

const Encoder *libjpeg_encoder(void) {
    return NULL;
}
#endif
