/* PNG of any kind through libpng. */
#include "codec/png/png_codec.h"

#ifdef HAVE_libpng
#include <png.h>

#include "codec/io/library.h"

#define FUNCTIONS(X)                                                                                         \
    X(png_create_read_struct)                                                                                \
    X(png_create_info_struct)                                                                                \
    X(png_destroy_read_struct)                                                                               \
    X(png_get_error_ptr)                                                                                     \
    X(png_get_io_state)                                                                                      \
    X(png_set_read_fn)                                                                                       \
    X(png_set_user_limits)                                                                                   \
    X(png_set_crc_action)                                                                                    \
    X(png_set_keep_unknown_chunks)                                                                           \
    X(png_read_info)                                                                                         \
    X(png_set_expand)                                                                                        \
    X(png_set_swap)                                                                                          \
    X(png_set_add_alpha)                                                                                     \
    X(png_set_interlace_handling) X(png_read_update_info) X(png_get_rowbytes) X(png_read_row) X(png_read_end)
DEFINE_LIBRARY("libpng", "libpng" AS_TEXT(PNG_LIBPNG_VER_DLLNUM) ".so." AS_TEXT(PNG_LIBPNG_VER_SONUM),
               FUNCTIONS, NULL);

typedef struct {
    png_structp png;
    png_infop info;
    Reader *reader;
    Error *error; /* of the call in progress */
    jmp_buf failure;
} Libpng;

static void on_error(png_structp png, const char *message) {
    Libpng *state = api.png_get_error_ptr(png);
    error_set(state->error, IMGCONV_FAILED, "the PNG is damaged: %s", message);
    longjmp(state->failure, 1);
}

/* A wrong Adler sum is only a warning to libpng. Surplus data does no harm. */
static void on_warning(png_structp png, const char *message) {
    if (strncmp(message, "IDAT: ", 6) == 0 && !strstr(message, "Too m") && !strstr(message, "Extra")) {
        on_error(png, message);
    }
}

static void on_read(png_structp png, png_bytep to, size_t count) {
    Libpng *state = api.png_get_error_ptr(png);
    if (!input_read(&state->reader->input, to, count, state->error)) {
        longjmp(state->failure, 1);
    }
    if ((api.png_get_io_state(png) & PNG_IO_CHUNK_HDR) && count == PNG_CHUNK_HEAD) {
        png_pass_late_chunk(state->reader, to);
    }
}

static void read_pass(const Libpng *state, const Rows *rows) {
    for (size_t y = 0; y < (size_t)rows->count; y++) {
        api.png_read_row(state->png, rows->data + y * rows->stride, NULL);
    }
}

static bool start(Reader *reader, Libpng *state, Error *error) {
    png_structp png = state->png =
        api.png_create_read_struct(PNG_LIBPNG_VER_STRING, state, on_error, on_warning);
    state->info = png ? api.png_create_info_struct(png) : NULL;
    if (!state->info) {
        return FAIL(error, "out of memory");
    }
    api.png_set_read_fn(png, state, on_read);
    api.png_set_user_limits(png, MAX_SIDE, MAX_SIDE);
    api.png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_WARN_DISCARD);
    api.png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* the metadata is read already */
    api.png_read_info(png, state->info);
    api.png_set_expand(png);
    if (reader->info.format.has_alpha) {
        api.png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER); /* in case libpng rejects the tRNS chunk */
    }
    if (!HOST_IS_BIG_ENDIAN) {
        api.png_set_swap(png);
    }
    const int passes = api.png_set_interlace_handling(png);
    api.png_read_update_info(png, state->info);
    if (api.png_get_rowbytes(png, state->info) != row_bytes(&reader->info.format)) {
        return FAIL(error, "the PNG is damaged: its chunks disagree about its channels");
    }
    if (passes > 1 && !reader_hold_pixels(reader, 0, error)) {
        return false;
    }
    const Rows all = reader_all_rows(reader);
    for (int pass = 0; passes > 1 && pass < passes; pass++) {
        read_pass(state, &all);
    }
    return true;
}

static bool open_png(Reader *reader, Error *error) {
    Libpng *state = reader->state;
    state->reader = reader;
    state->error = error;
    if (setjmp(state->failure)) {
        return false;
    }
    return start(reader, state, error);
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    Libpng *state = reader->state;
    state->error = error;
    if (setjmp(state->failure)) {
        return false;
    }
    read_pass(state, rows);
    return true;
}

static bool finish(Reader *reader, Error *error) {
    Libpng *state = reader->state;
    state->error = error;
    if (setjmp(state->failure)) {
        return false;
    }
    api.png_read_end(state->png, NULL);
    return true;
}

static void close_png(Reader *reader) {
    Libpng *state = reader->state;
    api.png_destroy_read_struct(&state->png, &state->info, NULL);
}

const Decoder *libpng_decoder(void) {
    static const Decoder decoder = {.state_size = sizeof(Libpng),
                                    .open = open_png,
                                    .read = read_rows,
                                    .finish = finish,
                                    .close = close_png};
    return library_load(&library) ? &decoder : NULL;
}
#else
const Decoder *libpng_decoder(void) {
    return NULL;
}
#endif
