#include "codec/tiff/libtiff.h"

#include <stdio.h>

#include "codec/io/library.h"

#ifdef HAVE_libtiff
static void install_handlers(void);

static Libtiff api;
const Libtiff *const libtiff = &api;
DESCRIBE_LIBRARY("libtiff", TIFFLIB_VERSION >= 20221213 ? "libtiff.so.6" : "libtiff.so.5", LIBTIFF_FUNCTIONS,
                 install_handlers);

/* libtiff's handlers are global. Messages that arise outside our calls go where they went before. */
static _Thread_local TiffReader *active;
static TIFFErrorHandler earlier_error_handler, earlier_warning_handler;

static void on_error(const char *module, const char *format, va_list arguments) {
    if (!active && earlier_error_handler) {
        earlier_error_handler(module, format, arguments);
    } else if (active && !active->message[0]) {
        vsnprintf(active->message, sizeof active->message, format, arguments);
        active->message[strcspn(active->message, "\r\n")] = '\0';
    }
}

static void on_warning(const char *module, const char *format, va_list arguments) {
    if (!active && earlier_warning_handler) {
        earlier_warning_handler(module, format, arguments);
    } else if (active && module && (strcmp(module, "JPEGLib") == 0 || strncmp(module, "Fax", 3) == 0)) {
        active->damaged = true; /* these decoders only warn, and make up the pixels */
        on_error(module, format, arguments);
    }
}

static void install_handlers(void) {
    earlier_error_handler = api.TIFFSetErrorHandler(on_error);
    earlier_warning_handler = api.TIFFSetWarningHandler(on_warning);
}

TiffReader *libtiff_enter(const Reader *reader) {
    active = reader->state;
    active->message[0] = '\0';
    active->truncated = false;
    return active;
}

bool libtiff_leave(bool ok, Error *error) {
    const TiffReader *state = active;
    active = NULL;
    if (state->truncated) {
        return FAIL_TRUNCATED(error);
    }
    return state->damaged ? FAIL(error, "cannot decode the TIFF: %s",
                                 state->message[0] ? state->message : "it is damaged")
                          : ok;
}

bool libtiff_succeeded(bool result) {
    active->damaged |= !result;
    return !active->damaged;
}

static tmsize_t on_read(thandle_t handle, void *to, tmsize_t count) {
    TiffReader *state = handle;
    const bool ok = input_check_left(state->input, (uint64_t)count, NULL) &&
                    input_read(state->input, to, (size_t)count, NULL);
    state->truncated |= !ok;
    return ok ? count : 0;
}

static toff_t on_size(thandle_t handle) {
    return ((TiffReader *)handle)->input->size;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int whence) {
    Input *input = ((TiffReader *)handle)->input;
    const toff_t position = offset + (whence == SEEK_CUR   ? input_position(input)
                                      : whence == SEEK_END ? input->size
                                                           : 0);
    input_seek(input, MIN(position, input->size));
    return position;
}

static int on_close(thandle_t handle) {
    (void)handle;
    return 0;
}

uint16_t tiff_short(TIFF *tiff, uint32_t tag, uint16_t fallback) {
    api.TIFFGetFieldDefaulted(tiff, tag, &fallback);
    return fallback;
}

uint32_t tiff_long(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    api.TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

bool libtiff_load(Error *error) {
    return library_load(&library) || FAIL(error, "reading TIFF needs libtiff: %s", library.failure.message);
}

bool libtiff_open(TiffReader *state, Input *input) {
    state->input = input;
    /* The mode is to read, without mapping, and only the header for now. */
    state->tiff =
        api.TIFFClientOpen("TIFF", "rmh", state, on_read, on_read, on_seek, on_close, on_size, NULL, NULL);
    return libtiff_succeeded(state->tiff);
}
#else
DEFINE_ABSENT_LIBRARY("libtiff");
#endif

void tiff_describe(char *text, size_t size) {
    library_describe(&library, "written but not read", text, size);
}
