/* TIFF input: what each page holds, and its rows in order. */
#include "codec/format.h"

bool tiff_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "II*\0") || BEGINS_WITH(head, size, "MM\0*") ||
           BEGINS_WITH(head, size, "II+\0") || BEGINS_WITH(head, size, "MM\0+");
}

#ifdef HAVE_libtiff
#include <stdio.h>
#include <stdlib.h>

#include "codec/foreign.h"
#include "codec/metadata/measurement.h"
#include "codec/tiff/libtiff.h"
#include "codec/tiff/tags.h"

/* OpenCV writes RGBA without saying what the fourth sample is. */
static void find_alpha(const Reader *reader, TiffReader *state) {
    TiffSamples *samples = &state->page.samples;
    const int channels = samples->unpacked.channels;
    uint16_t count = 0;
    const uint16_t *extras = NULL;
    libtiff->TIFFGetField(state->tiff, TIFFTAG_EXTRASAMPLES, &count, &extras);
    int alpha =
        samples->colours == 3 && channels == 4 && !directory_find(&state->pages.directory, TAG_EXTRA_SAMPLES)
            ? 3
            : 0;
    for (int i = 0; i < count; i++) {
        const int channel = channels - count + i;
        if (extras[i] != EXTRASAMPLE_UNSPECIFIED && channel >= samples->colours &&
            (channel == channels - 1 || !reader->options.bank_channels)) {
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
              format = tiff_short(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    int model =
        tiff_short(tiff, TIFFTAG_PHOTOMETRIC, channels >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
    if (model == PHOTOMETRIC_YCBCR && tiff_short(tiff, TIFFTAG_COMPRESSION, 0) == COMPRESSION_JPEG &&
        tiff_short(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_CONTIG &&
        libtiff->TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB)) {
        model = PHOTOMETRIC_RGB;
    }
    samples->bits = tiff_short(tiff, TIFFTAG_BITSPERSAMPLE, 1);
    samples->is_float = format == SAMPLEFORMAT_IEEEFP;
    if (channels >= 3 && (samples->bits == 8 || samples->bits == 16) && !samples->is_float) {
        samples->lab = model == PHOTOMETRIC_CIELAB   ? LAB_SIGNED
                       : model == PHOTOMETRIC_ICCLAB ? LAB_OFFSET
                                                     : LAB_NONE;
    }
    samples->is_signed = format == SAMPLEFORMAT_INT && samples->lab == LAB_NONE;
    samples->white_is_zero = model == PHOTOMETRIC_MINISWHITE;
    const bool has_inks = model == PHOTOMETRIC_SEPARATED && channels >= 4 &&
                          tiff_short(tiff, TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK;
    samples->colours = has_inks                                                                  ? 4
                       : channels >= 3 && (model == PHOTOMETRIC_RGB || samples->lab != LAB_NONE) ? 3
                                                                                                 : 1;
    const uint16_t **palette = samples->palette;
    return format <= SAMPLEFORMAT_VOID &&
           (model <= PHOTOMETRIC_RGB || model == PHOTOMETRIC_MASK || samples->colours > 1 ||
            (model == PHOTOMETRIC_PALETTE &&
             libtiff->TIFFGetField(tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2])));
}

static bool read_as_rgb(Reader *reader, TIFF *tiff, Error *error) {
    ImageInfo *info = &reader->info;
    const uint32_t width = (uint32_t)info->format.width, height = (uint32_t)info->format.height;
    const int model = tiff_short(tiff, TIFFTAG_PHOTOMETRIC, 0);
    info->page_at = 0; /* its samples cannot be read as they are stored */
    info->metadata.colours = 3;
    info->metadata.has_new_values = true;
    info->metadata.has_new_channels = info->format.channels != 3;
    info->format.channels = 4; /* until the pixels are closed up below */
    if (!reader_hold_pixels(reader, image_bytes(&info->format), error) ||
        !tiff_check_deflated_blocks(reader->state, error) ||
        !libtiff_succeeded(libtiff->TIFFReadRGBAImageOriented(tiff, width, height, (uint32_t *)info->pixels,
                                                              info->metadata.orientation, 1))) {
        return false;
    }
    for (size_t i = 0; i < (size_t)width * height; i++) {
        store_number(info->pixels + 3 * i, 3, false,
                     load_number(info->pixels + 4 * i, 4, HOST_IS_BIG_ENDIAN));
    }
    info->format.channels = 3;
    READER_NOTE(reader, "%s",
                model == PHOTOMETRIC_YCBCR ? "YCbCr is converted to RGB"
                                           : "its colour model is converted to 8-bit RGB");
    return true;
}

/* The offset just past a page's directory and all the values that it points to. */
static uint64_t end_of_fields(const Directory *directory) {
    uint64_t end = directory->end + sizeof(uint64_t);
    for (size_t i = 0; i < directory->count; i++) {
        const Entry *entry = &directory->entries[i];
        end = entry->is_sound ? MAX(end, entry->at + entry->size) : end;
    }
    return end;
}

/* A page that was taken out of a stack still bears its description. Programs that list only the first page
 * put the directory before the pixels, so a file that goes on after both is a stack, whole or cut. */
static bool count_unlisted_pages(Reader *reader, TiffReader *state, Error *error) {
    const ImageFormat *format = &state->page.samples.unpacked;
    const uint64_t stated = tiff_unlisted_pages(&reader->info.metadata, &state->pages.directory,
                                                (uint64_t)row_samples(format) * (uint64_t)format->height,
                                                state->pages.visited_count == 1 && state->pages.next == 0);
    if (stated <= 1 || state->page.mode == BY_TILES ||
        tiff_short(state->tiff, TIFFTAG_COMPRESSION, 0) != COMPRESSION_NONE) {
        return true;
    }
    const uint64_t first = libtiff->TIFFGetStrileOffset(state->tiff, 0), size = state->input->size;
    const uint64_t room = (size - MIN(first, size)) / tiff_page_bytes(&state->page);
    const uint64_t fields_end = end_of_fields(&state->pages.directory);
    const uint64_t end = MAX(first + tiff_page_bytes(&state->page), fields_end);
    if (room < 2 && size <= ROUND_UP(end, 2)) {
        if (state->pages.at < first) {
            READER_NOTE(reader, "it describes %llu pages but holds one, so it may have been cut short",
                        (unsigned long long)stated);
        }
        return true;
    }
    state->unlisted = stated;
    return stated <= room || FAIL(error, "the file is truncated: it holds %llu of its %llu pages",
                                  (unsigned long long)room, (unsigned long long)stated);
}

static void take_metadata(Reader *reader, TiffReader *state) {
    Metadata *metadata = &reader->info.metadata;
    const int orientation = tiff_short(state->tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    const int compression = tiff_short(state->tiff, TIFFTAG_COMPRESSION, 0);
    const bool turns = orientation <= ORIENTATION_LEFTBOT && !reader->options.stored_page;
    metadata->orientation = turns ? orientation : ORIENTATION_TOPLEFT;
    metadata->is_lossy = compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG;
    if (state->unlisted_done == 0) {
        tiff_take_tags(metadata, &state->pages.directory);
    }
    const Blob *no_data = metadata_find(metadata, BLOB_NO_DATA, 0);
    if (no_data && reader->frames == 0) {
        snprintf(state->no_data, sizeof state->no_data, "%s", blob_text(no_data));
    } else if (!no_data && *state->no_data) {
        metadata_add(metadata, (Blob){.kind = BLOB_NO_DATA}, state->no_data, strlen(state->no_data));
    }
    if (directory_find(&state->pages.directory, TAG_LAYERS)) {
        reader_leave_out(reader, "Photoshop's layers are left out");
    }
    reader->info.page_at = state->pages.at;
    reader->info.mask_at = state->pages.mask_at;
    reader->info.nan_is_missing = true;
}

/* A measurement's samples stay as they are, and how to show them travels as metadata. A map's palette is the
 * exception, since its indices name classes, whose sums mean nothing. */
static void keep_values(Reader *reader, TiffReader *state) {
    TiffSamples *samples = &state->page.samples;
    Metadata *metadata = &reader->info.metadata;
    metadata->colours = samples->colours;
    const ImageFormat *format = &samples->unpacked;
    const uint16_t **palette = samples->palette;
    /* GDAL takes a colour table for a palette even where the page says that it is grey. */
    if (!palette[0] && format->channels == 1 && sample_is_unsigned(format->type) &&
        metadata_is_of_map(metadata)) {
        libtiff->TIFFGetField(state->tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2]);
    }
    if (reader->options.stored_page) {
        samples->premultiplied = false;
        samples->lab = LAB_NONE;
    } else if (!reader_finds_measurement(reader, &samples->unpacked) ||
               (samples->palette[0] && metadata_is_of_map(metadata))) {
        return;
    }
    metadata->white_is_zero = samples->white_is_zero;
    samples->palette[0] = NULL;
    samples->white_is_zero = false;
    samples->keeps_levels = true;
    tiff_take_colour_table(metadata, &state->pages.directory);
}

static void describe_channels(Reader *reader, const TiffSamples *samples) {
    Metadata *metadata = &reader->info.metadata;
    const int added = reader->info.format.channels - samples->unpacked.channels;
    metadata->colours = samples->colours + added;
    metadata->alpha_at = samples->alpha_at > 0 ? samples->alpha_at + added : 0;
    metadata->has_new_channels = added != 0;
    metadata->has_new_values = added != 0 || samples->lab != LAB_NONE || samples->white_is_zero;
    metadata->is_scaled = reader->info.format.maxval != samples->unpacked.maxval;
    if (tiff_conversion(samples)) {
        READER_NOTE(reader, "%s", tiff_conversion(samples));
    }
}

static bool open_page(Reader *reader, TiffReader *state, Error *error) {
    TIFF *tiff = state->tiff;
    TiffSamples *samples = &state->page.samples;
    if (tiff_long(tiff, TIFFTAG_IMAGEDEPTH) > 1) {
        return FAIL(error, "a TIFF volume in one page is not supported; save it as a stack of pages");
    }
    if (!reader_set_picture(reader, tiff_long(tiff, TIFFTAG_IMAGEWIDTH), tiff_long(tiff, TIFFTAG_IMAGELENGTH),
                            tiff_short(tiff, TIFFTAG_SAMPLESPERPIXEL, 1), IMGCONV_U8, false, error)) {
        return false;
    }
    take_metadata(reader, state);
    samples->unpacked = reader->info.format;
    samples->unpacked.maxval = 0;
    if (!describe_samples(tiff, samples)) {
        return read_as_rgb(reader, tiff, error);
    }
    find_alpha(reader, state);
    samples->keeps_inks = samples->unpacked.channels <= reader->options.ink_channels;
    if (!tiff_choose_type(samples, error)) {
        return false;
    }
    keep_values(reader, state);
    const ImageFormat *shown = &reader->info.format;
    reader->info.format = tiff_shown_format(samples);
    reader->info.magnitude =
        shown->maxval == 0 && samples->bits < 64 ? (int64_t)1 << (samples->bits - samples->is_signed) : 0;
    if (!image_check_size(shown->width, shown->height, shown->channels, error) ||
        !tiff_prepare_blocks(reader, tiff, &state->page, error)) {
        return false;
    }
    describe_channels(reader, samples);
    return state->unlisted_done > 0 || count_unlisted_pages(reader, state, error);
}

static void release_page(Page *page) {
    free(page->block);
    free(page->rows);
    *page = (Page){0};
}

static bool find_page(Reader *reader, TiffReader *state, bool *found, Error *error) {
    if (state->unlisted_done + 1 < state->unlisted) {
        state->unlisted_done++;
        return *found = true;
    }
    state->unlisted = state->unlisted_done = 0;
    const uint64_t only = reader->options.stored_page;
    *found = only != 0;
    if (!(only ? tiff_pages_go_to(&state->pages, only, error)
               : tiff_pages_next(&state->pages, found, error))) {
        return false;
    }
    if (state->pages.passed_image) {
        reader_leave_out(reader, "an attached image that is no page of the file is left out");
    } else if (state->pages.passed_preview) {
        READER_NOTE(reader, "a preview or overview of reduced size is left out");
    }
    if (state->pages.passed_mask) {
        reader_leave_out(reader, "a mask page that fits no picture before it is left out");
    }
    const bool entered =
        !*found || libtiff_succeeded(libtiff->TIFFSetSubDirectory(state->tiff, state->pages.at));
    state->truncated &= !entered; /* what libtiff did without was metadata */
    if (entered) {
        state->message[0] = '\0';
    }
    return entered;
}

static bool next_page(Reader *reader, bool *found, Error *error) {
    TiffReader *state = libtiff_enter(reader);
    release_page(&state->page);
    return libtiff_leave(
        find_page(reader, state, found, error) && (!*found || open_page(reader, state, error)), error);
}

static bool open_tiff(Reader *reader, Error *error) {
    if (!libtiff_load(error) || (!reader->input.seekable && !reader_load(reader, error))) {
        return false;
    }
    if (tiff_is_camera_raw(&reader->input)) {
        return foreign_refuse_raw(reader->name, error);
    }
    TiffReader *state = libtiff_enter(reader);
    return libtiff_leave(libtiff_open(state, &reader->input), error) &&
           tiff_pages_open(&state->pages, state->input, error) && next_page(reader, &(bool){false}, error);
}

static bool read_rows(Reader *reader, const Rows *rows, Error *error) {
    TiffReader *state = libtiff_enter(reader);
    const Page *page = &state->page;
    for (int i = 0; i < rows->count; i++) {
        const uint32_t y = (uint32_t)(rows->first + i), within = y % page->block_height;
        if (within == 0 && !tiff_fill_rows(state, y, error)) {
            return libtiff_leave(false, error);
        }
        tiff_show_row(&page->samples, &reader->info.format, rows->data + (size_t)i * rows->stride,
                      page->rows + within * row_bytes(&page->samples.unpacked));
    }
    return libtiff_leave(true, error);
}

static void close_tiff(Reader *reader) {
    TiffReader *state = libtiff_enter(reader);
    release_page(&state->page);
    inflater_close(&state->inflater);
    free(state->pages.directory.entries);
    if (state->tiff) {
        libtiff->TIFFClose(state->tiff);
    }
    libtiff_leave(true, NULL);
}

const Decoder tiff_decoder = {.state_size = sizeof(TiffReader),
                              .open = open_tiff,
                              .read = read_rows,
                              .next = next_page,
                              .close = close_tiff};
#else
static bool refuse(Reader *reader, Error *error) {
    (void)reader;
    return FAIL(error, "reading TIFF needs libtiff: install libtiff-dev and build again");
}

const Decoder tiff_decoder = {.open = refuse};
#endif
