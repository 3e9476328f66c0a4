/* TIFF input through libtiff, a row of strips or tiles at a time. */
#include <stdio.h>

#include "codec/format.h"
#include "codec/io/library.h"

bool tiff_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "II*\0") || BEGINS_WITH(head, size, "MM\0*") ||
           BEGINS_WITH(head, size, "II+\0") || BEGINS_WITH(head, size, "MM\0+");
}

#ifdef HAVE_libtiff
#include <stdlib.h>
#include <tiffio.h>

#include "codec/tiff/samples.h"

static void install_handlers(void);

#define FUNCTIONS(X)                                                                                         \
    X(TIFFSetErrorHandler)                                                                                   \
    X(TIFFSetWarningHandler)                                                                                 \
    X(TIFFClientOpen)                                                                                        \
    X(TIFFClose)                                                                                             \
    X(TIFFGetField)                                                                                          \
    X(TIFFGetFieldDefaulted)                                                                                 \
    X(TIFFSetField)                                                                                          \
    X(TIFFIsTiled)                                                                                           \
    X(TIFFTileRowSize64)                                                                                     \
    X(TIFFScanlineSize64)                                                                                    \
    X(TIFFComputeTile)                                                                                       \
    X(TIFFComputeStrip)                                                                                      \
    X(TIFFReadEncodedTile)                                                                                   \
    X(TIFFReadEncodedStrip)                                                                                  \
    X(TIFFReadScanline) X(TIFFReadRGBAImageOriented) X(TIFFLastDirectory) X(TIFFReadDirectory)
DEFINE_LIBRARY("libtiff", TIFFLIB_VERSION >= 20221213 ? "libtiff.so.6" : "libtiff.so.5", FUNCTIONS,
               install_handlers);

enum { MAX_WHOLE_STRIP = 4 << 20 }; /* larger strips are decoded by rows */

typedef struct {
    TiffSamples samples;
    enum { BY_TILES, BY_STRIPS, BY_ROWS } mode;
    uint32_t block_width, block_height;
    size_t block_stride;
    uint16_t planes;
    uint8_t *block, *band; /* one strip or tile as stored; a row of them, unpacked */
} Page;

typedef struct {
    TIFF *tiff;
    Input *input;
    Page page;
    bool truncated, damaged;
    char message[200]; /* libtiff's first complaint */
} TiffReader;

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

static TiffReader *enter(const Reader *reader) {
    active = reader->state;
    active->message[0] = '\0';
    return active;
}

static bool leave(bool ok, Error *error) {
    const TiffReader *state = active;
    active = NULL;
    if (state->truncated) {
        return FAIL_TRUNCATED(error);
    }
    return state->damaged ? FAIL(error, "cannot decode the TIFF: %s",
                                 state->message[0] ? state->message : "it is damaged")
                          : ok;
}

/* Records whether a libtiff call worked. After a failure, `leave` writes the message. */
static bool succeeded(bool result) {
    active->damaged |= !result;
    return !active->damaged;
}

static tmsize_t on_read(thandle_t handle, void *to, tmsize_t count) {
    TiffReader *state = handle;
    Error ignored;
    const bool ok = input_check_left(state->input, (uint64_t)count, &ignored) &&
                    input_read(state->input, to, (size_t)count, &ignored);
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

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t fallback) {
    api.TIFFGetFieldDefaulted(tiff, tag, &fallback);
    return fallback;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    api.TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static bool take_metadata(Reader *reader, TIFF *tiff, Error *error) {
    Metadata *metadata = &reader->info.metadata;
    const int orientation = short_field(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    reader->orientation = orientation <= ORIENTATION_LEFTBOT ? orientation : ORIENTATION_TOPLEFT;
    const int unit = short_field(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_INCH);
    float x = 0, y = 0;
    if (api.TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &x) && api.TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &y)) {
        const double per_inch = unit == RESUNIT_CENTIMETER ? 100 * METRES_PER_INCH : unit == RESUNIT_INCH;
        metadata->x_dpi = x * per_inch;
        metadata->y_dpi = y * per_inch;
    }
    uint32_t size = 0;
    const void *profile = NULL;
    return !api.TIFFGetField(tiff, TIFFTAG_ICCPROFILE, &size, &profile) ||
           buffer_append(&metadata->icc, profile, size, error);
}

/* False for the colour models that only libtiff's conversion to 8-bit RGB can show. */
static bool describe_samples(TIFF *tiff, TiffSamples *samples) {
    const int channels = samples->unpacked.channels,
              format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    int model =
        short_field(tiff, TIFFTAG_PHOTOMETRIC, channels >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (model == PHOTOMETRIC_YCBCR && short_field(tiff, TIFFTAG_COMPRESSION, 0) == COMPRESSION_JPEG &&
        short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_CONTIG &&
        api.TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB)) {
        model = PHOTOMETRIC_RGB;
    }
    uint16_t extra_count = 0;
    const uint16_t *extras = NULL;
    api.TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
    const int last_extra =
        extra_count > 0 && channels > 1 ? extras[extra_count - 1] : EXTRASAMPLE_UNSPECIFIED;
    samples->bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    samples->is_signed = format == SAMPLEFORMAT_INT;
    samples->is_float = format == SAMPLEFORMAT_IEEEFP;
    samples->unpacked.has_alpha = last_extra != EXTRASAMPLE_UNSPECIFIED;
    samples->premultiplied = last_extra == EXTRASAMPLE_ASSOCALPHA;
    samples->white_is_zero = model == PHOTOMETRIC_MINISWHITE;
    samples->is_cmyk = model == PHOTOMETRIC_SEPARATED && channels == 4 && extra_count == 0;
    const uint16_t **palette = samples->palette;
    return format <= SAMPLEFORMAT_VOID &&
           (model <= PHOTOMETRIC_RGB || samples->is_cmyk ||
            (model == PHOTOMETRIC_PALETTE &&
             api.TIFFGetField(tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2])));
}

static bool read_as_rgb(Reader *reader, TIFF *tiff, Error *error) {
    ImageInfo *info = &reader->info;
    const uint32_t width = (uint32_t)info->format.width, height = (uint32_t)info->format.height;
    info->format.channels = 4; /* until the pixels are closed up below */
    if (!reader_hold_pixels(reader, image_bytes(&info->format), error) ||
        !succeeded(api.TIFFReadRGBAImageOriented(tiff, width, height, (uint32_t *)info->pixels,
                                                 reader->orientation, 1))) {
        return false;
    }
    for (size_t i = 0; i < (size_t)width * height; i++) {
        store_number(info->pixels + 3 * i, 3, false,
                     load_number(info->pixels + 4 * i, 4, HOST_IS_BIG_ENDIAN));
    }
    info->format.channels = 3;
    return true;
}

static bool prepare_blocks(Reader *reader, TIFF *tiff, Page *page, Error *error) {
    const ImageFormat *format = &page->samples.unpacked;
    page->planes =
        short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE ? (uint16_t)format->channels : 1;
    if (api.TIFFIsTiled(tiff)) {
        page->block_width = long_field(tiff, TIFFTAG_TILEWIDTH);
        page->block_height = long_field(tiff, TIFFTAG_TILELENGTH);
        page->block_stride = api.TIFFTileRowSize64(tiff);
    } else {
        page->block_width = (uint32_t)format->width;
        page->block_height = MIN(long_field(tiff, TIFFTAG_ROWSPERSTRIP), (uint32_t)format->height);
        page->block_stride = api.TIFFScanlineSize64(tiff);
        page->mode =
            page->planes == 1 && size_product(page->block_stride, page->block_height) > MAX_WHOLE_STRIP
                ? BY_ROWS
                : BY_STRIPS;
        page->block_height = page->mode == BY_ROWS ? 1 : page->block_height;
    }
    const size_t row_bits =
        (size_t)page->block_width * (size_t)(format->channels / page->planes * page->samples.bits);
    const size_t block_size = size_product(page->block_stride, page->block_height);
    const size_t band_size = row_bytes(format) * MIN(page->block_height, (uint32_t)format->height);
    if (!succeeded(row_bits > 0 && block_size > 0 && page->block_stride >= CEIL_DIV(row_bits, 8)) ||
        !reader_claim(reader, size_sum(block_size, band_size), error)) {
        return false;
    }
    page->block = allocate(block_size, 1, error);
    page->band = page->block ? allocate(band_size, 1, error) : NULL;
    active->truncated |= short_field(tiff, TIFFTAG_COMPRESSION, 0) == COMPRESSION_NONE &&
                         size_product(row_samples(format) * (size_t)page->samples.bits / 8,
                                      (size_t)format->height) > reader->input.size;
    return page->band != NULL;
}

static bool open_page(Reader *reader, TiffReader *state, Error *error) {
    TIFF *tiff = state->tiff;
    TiffSamples *samples = &state->page.samples;
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1) {
        return FAIL(error, "a TIFF volume in one page is not supported; save it as a stack of pages");
    }
    if (!reader_set_picture(reader, long_field(tiff, TIFFTAG_IMAGEWIDTH),
                            long_field(tiff, TIFFTAG_IMAGELENGTH),
                            short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1), IMGCONV_U8, false, error) ||
        !take_metadata(reader, tiff, error)) {
        return false;
    }
    samples->unpacked = reader->info.format;
    samples->unpacked.maxval = 0;
    if (!describe_samples(tiff, samples)) {
        return read_as_rgb(reader, tiff, error);
    }
    if (!tiff_choose_type(samples, error)) {
        return false;
    }
    const ImageFormat *shown = &reader->info.format;
    reader->info.format = tiff_shown_format(samples);
    reader->info.magnitude =
        shown->maxval == 0 && samples->bits < 64 ? (int64_t)1 << (samples->bits - samples->is_signed) : 0;
    return image_check_size(shown->width, shown->height, shown->channels, error) &&
           prepare_blocks(reader, tiff, &state->page, error);
}

/* ImageJ gives a stack of over 4 GB a single page, and counts the others only in its description. */
static bool check_hidden_pages(TIFF *tiff, Error *error) {
    const char *description = "";
    api.TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    const char *count = strncmp(description, "ImageJ=", 7) == 0 ? strstr(description, "\nimages=") : NULL;
    const long images = count ? strtol(count + strlen("\nimages="), NULL, 10) : 1;
    const double stack_size =
        (double)images * (double)api.TIFFScanlineSize64(tiff) * long_field(tiff, TIFFTAG_IMAGELENGTH);
    return images <= 1 || !api.TIFFLastDirectory(tiff) || stack_size > (double)active->input->size ||
           FAIL(error, "this ImageJ stack lists only the first of its %ld pages; save it as BigTIFF", images);
}

static bool open_tiff(Reader *reader, Error *error) {
    if (!library_load(&library)) {
        return FAIL(error, "reading TIFF needs libtiff: %s", library.failure.message);
    }
    if (!reader->input.seekable && !input_load(&reader->input, reader->options.max_memory, error)) {
        return false;
    }
    TiffReader *state = enter(reader);
    state->input = &reader->input;
    state->tiff =
        api.TIFFClientOpen("TIFF", "rm", state, on_read, on_read, on_seek, on_close, on_size, NULL, NULL);
    return leave(succeeded(state->tiff) && check_hidden_pages(state->tiff, error) &&
                     open_page(reader, state, error),
                 error);
}

static bool decode_block(TIFF *tiff, const Page *page, uint32_t x, uint32_t y, uint16_t plane, size_t rows) {
    const tmsize_t size =
        (tmsize_t)(page->block_stride * (page->mode == BY_TILES ? page->block_height : rows));
    switch (page->mode) {
    case BY_TILES:
        return api.TIFFReadEncodedTile(tiff, api.TIFFComputeTile(tiff, x, y, 0, plane), page->block, size) ==
               size;
    case BY_STRIPS:
        return api.TIFFReadEncodedStrip(tiff, api.TIFFComputeStrip(tiff, y, plane), page->block, size) ==
               size;
    default: return api.TIFFReadScanline(tiff, page->block, y, 0) == 1;
    }
}

static bool fill_band(TIFF *tiff, const Page *page, uint32_t top) {
    const ImageFormat *format = &page->samples.unpacked;
    const size_t channels = (size_t)format->channels,
                 rows = MIN(page->block_height, (uint32_t)format->height - top);
    for (uint16_t plane = 0; plane < page->planes; plane++) {
        for (size_t x = 0; x < (size_t)format->width; x += page->block_width) {
            if (!succeeded(decode_block(tiff, page, (uint32_t)x, top, plane, rows))) {
                return false;
            }
            const size_t count = MIN(page->block_width, (size_t)format->width - x) * channels / page->planes;
            uint8_t *corner = page->band + (x * channels + plane) * sample_size(format->type);
            for (size_t y = 0; y < rows; y++) {
                tiff_unpack(&page->samples, corner + y * row_bytes(format), page->planes,
                            page->block + y * page->block_stride, count);
            }
        }
    }
    return true;
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    const TiffReader *state = enter(reader);
    const Page *page = &state->page;
    for (int i = 0; i < rows->count; i++) {
        const uint32_t y = (uint32_t)(rows->first + i), within = y % page->block_height;
        if (within == 0 && !fill_band(state->tiff, page, y)) {
            break;
        }
        tiff_show_row(&page->samples, &reader->info.format, rows->data + (size_t)i * rows->stride,
                      page->band + within * row_bytes(&page->samples.unpacked));
    }
    return leave(true, error);
}

static void release_page(Page *page) {
    free(page->block);
    free(page->band);
    *page = (Page){0};
}

static bool next_page(Reader *reader, bool *found, Error *error) {
    TiffReader *state = enter(reader);
    release_page(&state->page);
    while (!*found && !api.TIFFLastDirectory(state->tiff) && succeeded(api.TIFFReadDirectory(state->tiff))) {
        *found = !(long_field(state->tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE);
        if (!*found) {
            note(reader->options.notes, "%s: a reduced-size preview page is left out", reader->name);
        }
    }
    return leave(!*found || open_page(reader, state, error), error);
}

static void close_tiff(Reader *reader) {
    TiffReader *state = enter(reader);
    release_page(&state->page);
    if (state->tiff) {
        api.TIFFClose(state->tiff);
    }
    active = NULL;
}

const Decoder tiff_decoder = {.state_size = sizeof(TiffReader),
                              .open = open_tiff,
                              .read = read_rows,
                              .next = next_page,
                              .close = close_tiff};
#else
DEFINE_ABSENT_LIBRARY("libtiff");

static bool refuse(Reader *reader, Error *error) {
    (void)reader;
    return FAIL(error, "reading TIFF needs libtiff: install libtiff-dev and build again");
}

const Decoder tiff_decoder = {.open = refuse};
#endif

void tiff_describe(char *text, size_t size) {
    if (library_load(&library)) {
        snprintf(text, size, "libtiff");
    } else {
        snprintf(text, size, "written but not read: %s", library.failure.message);
    }
}
