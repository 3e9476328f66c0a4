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

#include "codec/tiff/inflate.h"
#include "codec/tiff/pages.h"
#include "codec/tiff/samples.h"
#include "codec/tiff/tags.h"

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
    X(TIFFReadScanline)                                                                                      \
    X(TIFFReadRGBAImageOriented)                                                                             \
    X(TIFFSetSubDirectory)                                                                                   \
    X(TIFFGetStrileOffset) X(TIFFGetStrileByteCount) X(TIFFNumberOfStrips) X(TIFFNumberOfTiles)
DEFINE_LIBRARY("libtiff", TIFFLIB_VERSION >= 20221213 ? "libtiff.so.6" : "libtiff.so.5", FUNCTIONS,
               install_handlers);

enum { MAX_WHOLE_STRIP = 4 << 20 }; /* larger strips are decoded by rows */
enum { PHOTOMETRIC_LINEAR_RAW = 34892 };

typedef struct {
    TiffSamples samples;
    enum { BY_TILES, BY_STRIPS, BY_ROWS } mode;
    enum { BY_LIBTIFF, BY_INFLATING, AS_STORED } decoding;
    RowCoding coding; /* unless libtiff decodes */
    uint32_t block_width, block_height, strip_rows;
    size_t block_stride;
    uint16_t planes;
    uint8_t *block, *band; /* one strip or tile as stored; a row of them, unpacked */
} Page;

typedef struct {
    TIFF *tiff;
    Input *input;
    TiffPages pages;
    Page page;
    uint64_t unlisted, unlisted_done; /* pages that share one directory, and how many came before this one */
    Inflater inflater;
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
    active->truncated = false;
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

/* OpenCV writes RGBA without saying what the fourth sample is. */
static void find_alpha(const Reader *reader, TiffReader *state) {
    TiffSamples *samples = &state->page.samples;
    const int channels = samples->unpacked.channels;
    uint16_t count = 0;
    const uint16_t *extras = NULL;
    api.TIFFGetField(state->tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
    int alpha =
        samples->colours == 3 && channels == 4 && !directory_find(&state->pages.directory, TAG_EXTRA_SAMPLES)
            ? 3
            : 0;
    for (int i = 0; i < count; i++) {
        const int channel = channels - count + i;
        if (extras[i] != EXTRASAMPLE_UNSPECIFIED && channel >= samples->colours &&
            (channel == channels - 1 || !reader->options.keeps_band_order)) {
            alpha = channel;
            samples->premultiplied = extras[i] == EXTRASAMPLE_ASSOCALPHA;
        }
    }
    samples->unpacked.has_alpha = alpha > 0;
    samples->alpha_at = alpha < channels - 1 ? alpha : 0;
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
    samples->bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    samples->is_float = format == SAMPLEFORMAT_IEEEFP;
    if (channels >= 3 && (samples->bits == 8 || samples->bits == 16) && !samples->is_float) {
        samples->lab = model == PHOTOMETRIC_CIELAB   ? LAB_SIGNED
                       : model == PHOTOMETRIC_ICCLAB ? LAB_OFFSET
                                                     : LAB_NONE;
    }
    samples->is_signed = format == SAMPLEFORMAT_INT && samples->lab == LAB_NONE;
    samples->white_is_zero = model == PHOTOMETRIC_MINISWHITE;
    const bool has_inks = model == PHOTOMETRIC_SEPARATED && channels >= 4 &&
                          short_field(tiff, TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK;
    samples->colours = has_inks                                                                  ? 4
                       : channels >= 3 && (model == PHOTOMETRIC_RGB || samples->lab != LAB_NONE) ? 3
                                                                                                 : 1;
    const uint16_t **palette = samples->palette;
    return format <= SAMPLEFORMAT_VOID &&
           (model <= PHOTOMETRIC_RGB || model == PHOTOMETRIC_MASK || samples->colours > 1 ||
            (model == PHOTOMETRIC_PALETTE &&
             api.TIFFGetField(tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2])));
}

static bool is_inflated_here(TIFF *tiff) {
    const int compression = short_field(tiff, TIFFTAG_COMPRESSION, 0);
    return (compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE) &&
           short_field(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_MSB2LSB && fastest_deflater();
}

static bool begin_inflating(TiffReader *state, uint32_t block, Error *error) {
    return inflater_begin(&state->inflater, state->input, api.TIFFGetStrileOffset(state->tiff, block),
                          api.TIFFGetStrileByteCount(state->tiff, block), error);
}

static bool check_deflated_blocks(TiffReader *state, Error *error) {
    TIFF *tiff = state->tiff;
    const uint32_t count = !is_inflated_here(tiff) ? 0
                           : api.TIFFIsTiled(tiff) ? api.TIFFNumberOfTiles(tiff)
                                                   : api.TIFFNumberOfStrips(tiff);
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        ok = begin_inflating(state, i, error) && inflater_end(&state->inflater, error);
    }
    return ok;
}

static bool read_as_rgb(Reader *reader, TIFF *tiff, Error *error) {
    ImageInfo *info = &reader->info;
    const uint32_t width = (uint32_t)info->format.width, height = (uint32_t)info->format.height;
    const int model = short_field(tiff, TIFFTAG_PHOTOMETRIC, 0);
    if (model == PHOTOMETRIC_CFA || model == PHOTOMETRIC_LINEAR_RAW) {
        return FAIL(error, "this is a camera's raw file; develop it into a TIFF or PNG first");
    }
    info->metadata.has_new_channels = info->format.channels != 3;
    info->format.channels = 4; /* until the pixels are closed up below */
    if (!reader_hold_pixels(reader, image_bytes(&info->format), error) ||
        !check_deflated_blocks(reader->state, error) ||
        !succeeded(api.TIFFReadRGBAImageOriented(tiff, width, height, (uint32_t *)info->pixels,
                                                 info->metadata.orientation, 1))) {
        return false;
    }
    for (size_t i = 0; i < (size_t)width * height; i++) {
        store_number(info->pixels + 3 * i, 3, false,
                     load_number(info->pixels + 4 * i, 4, HOST_IS_BIG_ENDIAN));
    }
    info->format.channels = 3;
    reader_note_conversion(reader, model == PHOTOMETRIC_YCBCR ? "YCbCr is converted to RGB"
                                                              : "its colour model is converted to 8-bit RGB");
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
        page->strip_rows = page->block_height =
            MIN(long_field(tiff, TIFFTAG_ROWSPERSTRIP), (uint32_t)format->height);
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
    page->block = allocate(size_sum(block_size, page->block_stride), 1, error); /* and a row of scratch */
    page->band = page->block ? allocate(band_size, 1, error) : NULL;
    const size_t least =
        size_product(row_samples(format) * (size_t)page->samples.bits / 8, (size_t)format->height);
    return page->band && (short_field(tiff, TIFFTAG_COMPRESSION, 0) != COMPRESSION_NONE ||
                          least <= reader->input.size || FAIL_TRUNCATED(error));
}

static void choose_decoding(TiffReader *state) {
    Page *page = &state->page;
    const int bits = page->samples.bits;
    const uint64_t stated = directory_whole(&state->pages.file, &state->pages.directory, TAG_PREDICTOR);
    const bool inflates = is_inflated_here(state->tiff) &&
                          (stated <= PREDICTS_NOTHING || (stated <= PREDICTS_FLOATS && bits % 8 == 0));
    page->coding =
        (RowCoding){inflates ? (int)stated : PREDICTS_NOTHING, bits % 8 == 0 ? (size_t)bits / 8 : 1,
                    (size_t)page->samples.unpacked.channels / page->planes, state->pages.file.big_endian};
    page->decoding = state->unlisted_done > 0 ? AS_STORED : inflates ? BY_INFLATING : BY_LIBTIFF;
}

static uint64_t page_bytes(const Page *page) {
    return size_product(page->block_stride, (size_t)page->samples.unpacked.height * page->planes);
}

/* A page that was taken out of a stack still bears its description, so the file must have room for more. */
static bool count_unlisted_pages(Reader *reader, TiffReader *state, Error *error) {
    const ImageFormat *format = &state->page.samples.unpacked;
    const uint64_t first = api.TIFFGetStrileOffset(state->tiff, 0), size = state->input->size;
    const uint64_t room = (size - MIN(first, size)) / page_bytes(&state->page);
    const uint64_t stated = tiff_unlisted_pages(&reader->info.metadata, &state->pages.directory,
                                                (uint64_t)row_samples(format) * (uint64_t)format->height);
    if (state->pages.steps > 1 || state->pages.next != 0 || state->page.mode == BY_TILES || room < 2 ||
        short_field(state->tiff, TIFFTAG_COMPRESSION, 0) != COMPRESSION_NONE) {
        return true;
    }
    state->unlisted = stated;
    return stated <= room || FAIL(error, "the file is truncated: it holds %llu of its %llu pages",
                                  (unsigned long long)room, (unsigned long long)stated);
}

static void take_metadata(Reader *reader, TiffReader *state) {
    Metadata *metadata = &reader->info.metadata;
    const int orientation = short_field(state->tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    const int compression = short_field(state->tiff, TIFFTAG_COMPRESSION, 0);
    metadata->orientation = orientation <= ORIENTATION_LEFTBOT ? orientation : ORIENTATION_TOPLEFT;
    metadata->is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
    if (state->unlisted_done == 0) {
        tiff_take_tags(metadata, &state->pages.file, &state->pages.directory);
    }
}

static void describe_channels(Reader *reader, const TiffSamples *samples) {
    Metadata *metadata = &reader->info.metadata;
    const int added = reader->info.format.channels - samples->unpacked.channels;
    metadata->colours = samples->colours + added;
    metadata->alpha_at = samples->alpha_at > 0 ? samples->alpha_at + added : 0;
    metadata->has_new_channels = added != 0;
    if (tiff_conversion(samples)) {
        reader_note_conversion(reader, tiff_conversion(samples));
    }
}

static bool open_page(Reader *reader, TiffReader *state, Error *error) {
    TIFF *tiff = state->tiff;
    TiffSamples *samples = &state->page.samples;
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1) {
        return FAIL(error, "a TIFF volume in one page is not supported; save it as a stack of pages");
    }
    if (!reader_set_picture(reader, long_field(tiff, TIFFTAG_IMAGEWIDTH),
                            long_field(tiff, TIFFTAG_IMAGELENGTH),
                            short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1), IMGCONV_U8, false, error)) {
        return false;
    }
    take_metadata(reader, state);
    samples->unpacked = reader->info.format;
    samples->unpacked.maxval = 0;
    if (!describe_samples(tiff, samples)) {
        return read_as_rgb(reader, tiff, error);
    }
    find_alpha(reader, state);
    if (!tiff_choose_type(samples, error)) {
        return false;
    }
    const ImageFormat *shown = &reader->info.format;
    reader->info.format = tiff_shown_format(samples);
    reader->info.magnitude =
        shown->maxval == 0 && samples->bits < 64 ? (int64_t)1 << (samples->bits - samples->is_signed) : 0;
    if (!image_check_size(shown->width, shown->height, shown->channels, error) ||
        !prepare_blocks(reader, tiff, &state->page, error)) {
        return false;
    }
    describe_channels(reader, samples);
    choose_decoding(state);
    return state->unlisted_done > 0 || count_unlisted_pages(reader, state, error);
}

static void release_page(Page *page) {
    free(page->block);
    free(page->band);
    *page = (Page){0};
}

static bool find_page(Reader *reader, TiffReader *state, bool *found, Error *error) {
    if (state->unlisted_done + 1 < state->unlisted) {
        state->unlisted_done++;
        return *found = true;
    }
    if (!tiff_pages_next(&state->pages, found, error)) {
        return false;
    }
    if (state->pages.passed_preview) {
        note(reader->options.notes, "%s: a preview or overview of reduced size is left out", reader->name);
    }
    if (state->pages.passed_mask) {
        note(reader->options.notes, "%s: a mask page is left out", reader->name);
    }
    const bool entered = !*found || succeeded(api.TIFFSetSubDirectory(state->tiff, state->pages.at));
    state->truncated &= !entered; /* what libtiff did without was metadata */
    state->message[0] = entered ? '\0' : state->message[0];
    return entered;
}

static bool next_page(Reader *reader, bool *found, Error *error) {
    TiffReader *state = enter(reader);
    release_page(&state->page);
    return leave(find_page(reader, state, found, error) && (!*found || open_page(reader, state, error)),
                 error);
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
    /* The mode is to read, without mapping, and only the header for now. */
    state->tiff =
        api.TIFFClientOpen("TIFF", "rmh", state, on_read, on_read, on_seek, on_close, on_size, NULL, NULL);
    return leave(succeeded(state->tiff), error) && tiff_pages_open(&state->pages, state->input, error) &&
           next_page(reader, &(bool){false}, error);
}

/* Where a block lies in the page, and how many of its rows are wanted. */
typedef struct {
    uint32_t x, y, rows;
    uint16_t plane;
} Place;

static bool inflate_block(TiffReader *state, uint32_t index, const Place *place, size_t size, Error *error) {
    const Page *page = &state->page;
    const bool by_rows = page->mode == BY_ROWS;
    const bool begins = !by_rows || place->y % page->strip_rows == 0;
    const bool ends = !by_rows || (place->y + 1) % page->strip_rows == 0 ||
                      place->y + 1 == (uint32_t)page->samples.unpacked.height;
    return (!begins || begin_inflating(state, index, error)) &&
           inflater_read(&state->inflater, page->block, size, error) &&
           (!ends || inflater_end(&state->inflater, error));
}

static bool fetch_unlisted(const TiffReader *state, const Place *place, size_t size, Error *error) {
    const Page *page = &state->page;
    const uint64_t row = (uint64_t)place->plane * (uint64_t)page->samples.unpacked.height + place->y;
    return input_fetch(state->input,
                       api.TIFFGetStrileOffset(state->tiff, 0) + state->unlisted_done * page_bytes(page) +
                           row * page->block_stride,
                       page->block, size, error);
}

static bool decode_block(TiffReader *state, const Place *place, Error *error) {
    TIFF *tiff = state->tiff;
    const Page *page = &state->page;
    const bool tiled = page->mode == BY_TILES;
    const uint32_t index = tiled ? api.TIFFComputeTile(tiff, place->x, place->y, 0, place->plane)
                                 : api.TIFFComputeStrip(tiff, place->y, place->plane);
    const size_t size = page->block_stride * (tiled ? page->block_height : place->rows);
    if (page->decoding == BY_LIBTIFF) {
        return succeeded(page->mode == BY_ROWS
                             ? api.TIFFReadScanline(tiff, page->block, place->y, 0) == 1
                             : (tiled ? api.TIFFReadEncodedTile : api.TIFFReadEncodedStrip)(
                                   tiff, index, page->block, (tmsize_t)size) == (tmsize_t)size);
    }
    if (!(page->decoding == AS_STORED ? fetch_unlisted(state, place, size, error)
                                      : inflate_block(state, index, place, size, error))) {
        return false;
    }
    for (size_t y = 0; y < place->rows; y++) {
        tiff_decode_row(&page->coding, page->block + y * page->block_stride, page->block_stride,
                        page->block + size);
    }
    return true;
}

static bool fill_band(TiffReader *state, uint32_t top, Error *error) {
    const Page *page = &state->page;
    const ImageFormat *format = &page->samples.unpacked;
    const size_t channels = (size_t)format->channels;
    const uint32_t rows = MIN(page->block_height, (uint32_t)format->height - top);
    for (uint16_t plane = 0; plane < page->planes; plane++) {
        for (size_t x = 0; x < (size_t)format->width; x += page->block_width) {
            if (!decode_block(state, &(Place){(uint32_t)x, top, rows, plane}, error)) {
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
    TiffReader *state = enter(reader);
    const Page *page = &state->page;
    for (int i = 0; i < rows->count; i++) {
        const uint32_t y = (uint32_t)(rows->first + i), within = y % page->block_height;
        if (within == 0 && !fill_band(state, y, error)) {
            return leave(false, error);
        }
        tiff_show_row(&page->samples, &reader->info.format, rows->data + (size_t)i * rows->stride,
                      page->band + within * row_bytes(&page->samples.unpacked));
    }
    return leave(true, error);
}

static void close_tiff(Reader *reader) {
    TiffReader *state = enter(reader);
    release_page(&state->page);
    inflater_close(&state->inflater);
    free(state->pages.directory.entries);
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
    library_describe(&library, "written but not read", text, size);
}
