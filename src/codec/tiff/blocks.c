/* Decoding a TIFF page, a row of strips or tiles at a time. */
#include "codec/tiff/libtiff.h"

#ifdef HAVE_libtiff
#include "codec/metadata/no_data.h"
#include "filter/missing.h"

enum { MAX_WHOLE_STRIP = 4 << 20 }; /* larger strips are decoded by rows */

static bool is_inflated_here(TIFF *tiff) {
    const int compression = tiff_short(tiff, TIFFTAG_COMPRESSION, 0);
    return (compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_DEFLATE) &&
           tiff_short(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB) == FILLORDER_MSB2LSB && fastest_deflater();
}

static uint32_t count_blocks(TIFF *tiff) {
    return libtiff->TIFFIsTiled(tiff) ? libtiff->TIFFNumberOfTiles(tiff) : libtiff->TIFFNumberOfStrips(tiff);
}

static bool begin_inflating(TiffReader *state, uint32_t block, Error *error) {
    return inflater_begin(&state->inflater, state->input, libtiff->TIFFGetStrileOffset(state->tiff, block),
                          libtiff->TIFFGetStrileByteCount(state->tiff, block), error);
}

bool tiff_check_deflated_blocks(TiffReader *state, Error *error) {
    const uint32_t count = is_inflated_here(state->tiff) ? count_blocks(state->tiff) : 0;
    bool ok = true;
    for (uint32_t i = 0; ok && i < count; i++) {
        ok = begin_inflating(state, i, error) && inflater_end(&state->inflater, error);
    }
    return ok;
}

static void choose_decoding(TiffReader *state) {
    Page *page = &state->page;
    const int bits = page->samples.bits;
    const uint64_t stated = directory_whole(&state->pages.directory, TAG_PREDICTOR);
    const bool inflates = is_inflated_here(state->tiff) &&
                          (stated <= PREDICTS_NOTHING || (stated <= PREDICTS_FLOATS && bits % 8 == 0));
    page->coding =
        (RowCoding){inflates ? (int)stated : PREDICTS_NOTHING, bits % 8 == 0 ? (size_t)bits / 8 : 1,
                    (size_t)page->samples.unpacked.channels / page->planes, state->pages.file.big_endian};
    page->decoding = state->unlisted_done > 0 ? AS_STORED : inflates ? BY_INFLATING : BY_LIBTIFF;
}

/* A sparse file gives a block that it does not store a size of 0. libtiff does the same for blocks that a
 * damaged directory does not list. It may also cut the only strip into several. */
static bool is_unstored(const TiffReader *state, uint32_t index) {
    if (libtiff->TIFFGetStrileByteCount(state->tiff, index) != 0) {
        return false;
    }
    const Entry *sizes = directory_find(&state->pages.directory,
                                        state->page.mode == BY_TILES ? TAG_TILE_SIZES : TAG_STRIP_SIZES);
    return sizes && (index < sizes->count || entry_whole(sizes, 0) == 0);
}

static bool is_sparse(const TiffReader *state) {
    const uint32_t count = count_blocks(state->tiff);
    bool found = false;
    for (uint32_t i = 0; !found && i < count; i++) {
        found = is_unstored(state, i);
    }
    return found;
}

/* As in GDAL, a block that is not stored holds the no-data value, or else 0. */
static double unstored_value(const Metadata *metadata, const ImageFormat *format) {
    double value;
    return no_data_value(metadata, &value) && mark_fits(format, &value) ? value : 0;
}

bool tiff_prepare_blocks(Reader *reader, TIFF *tiff, Page *page, Error *error) {
    const ImageFormat *format = &page->samples.unpacked;
    page->planes =
        tiff_short(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE ? (uint16_t)format->channels : 1;
    if (libtiff->TIFFIsTiled(tiff)) {
        page->block_width = tiff_long(tiff, TIFFTAG_TILEWIDTH);
        page->block_height = tiff_long(tiff, TIFFTAG_TILELENGTH);
        page->block_stride = libtiff->TIFFTileRowSize64(tiff);
    } else {
        page->block_width = (uint32_t)format->width;
        page->strip_rows = page->block_height =
            MIN(tiff_long(tiff, TIFFTAG_ROWSPERSTRIP), (uint32_t)format->height);
        page->block_stride = libtiff->TIFFScanlineSize64(tiff);
        page->mode =
            page->planes == 1 && size_product(page->block_stride, page->block_height) > MAX_WHOLE_STRIP
                ? BY_ROWS
                : BY_STRIPS;
        page->block_height = page->mode == BY_ROWS ? 1 : page->block_height;
    }
    choose_decoding(reader->state);
    page->unstored = unstored_value(&reader->info.metadata, format);
    const size_t row_bits =
        (size_t)page->block_width * (size_t)(format->channels / page->planes * page->samples.bits);
    const size_t block_size = size_product(page->block_stride, page->block_height);
    const size_t rows_size = row_bytes(format) * MIN(page->block_height, (uint32_t)format->height);
    if (!libtiff_succeeded(row_bits > 0 && block_size > 0 && page->block_stride >= CEIL_DIV(row_bits, 8)) ||
        !reader_claim(reader, size_sum(block_size, rows_size), error)) {
        return false;
    }
    page->block = allocate(size_sum(block_size, page->block_stride), 1, error); /* and a row of scratch */
    page->rows = page->block ? allocate(rows_size, 1, error) : NULL;
    const size_t least =
        size_product(row_samples(format) * (size_t)page->samples.bits / 8, (size_t)format->height);
    return page->rows && (tiff_short(tiff, TIFFTAG_COMPRESSION, 0) != COMPRESSION_NONE ||
                          least <= reader->input.size || is_sparse(reader->state) || FAIL_TRUNCATED(error));
}

uint64_t tiff_page_bytes(const Page *page) {
    return size_product(page->block_stride, (size_t)page->samples.unpacked.height * page->planes);
}

/* The first row and the plane of a block, and how many of its rows are wanted. */
typedef struct {
    uint32_t y, rows;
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
                       libtiff->TIFFGetStrileOffset(state->tiff, 0) +
                           state->unlisted_done * tiff_page_bytes(page) + row * page->block_stride,
                       page->block, size, error);
}

static bool decode_block(TiffReader *state, uint32_t index, const Place *place, Error *error) {
    TIFF *tiff = state->tiff;
    const Page *page = &state->page;
    const bool tiled = page->mode == BY_TILES;
    if (libtiff->TIFFGetStrileOffset(tiff, index) == 0) {
        return FAIL(error, "the TIFF is damaged: a strip or tile has no place in the file");
    }
    const size_t size = page->block_stride * (tiled ? page->block_height : place->rows);
    if (page->decoding == BY_LIBTIFF) {
        return libtiff_succeeded(page->mode == BY_ROWS
                                     ? libtiff->TIFFReadScanline(tiff, page->block, place->y, 0) == 1
                                     : (tiled ? libtiff->TIFFReadEncodedTile : libtiff->TIFFReadEncodedStrip)(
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

bool tiff_fill_rows(TiffReader *state, uint32_t top, Error *error) {
    const Page *page = &state->page;
    const ImageFormat *format = &page->samples.unpacked;
    const size_t channels = (size_t)format->channels;
    const uint32_t rows = MIN(page->block_height, (uint32_t)format->height - top);
    for (uint16_t plane = 0; plane < page->planes; plane++) {
        for (size_t x = 0; x < (size_t)format->width; x += page->block_width) {
            const uint32_t index = page->mode == BY_TILES
                                       ? libtiff->TIFFComputeTile(state->tiff, (uint32_t)x, top, 0, plane)
                                       : libtiff->TIFFComputeStrip(state->tiff, top, plane);
            const bool is_stored = !is_unstored(state, index);
            if (is_stored && !decode_block(state, index, &(Place){top, rows, plane}, error)) {
                return false;
            }
            const size_t count = MIN(page->block_width, (size_t)format->width - x) * channels / page->planes;
            uint8_t *row = page->rows + (x * channels + plane) * sample_size(format->type);
            for (size_t y = 0; y < rows; y++, row += row_bytes(format)) {
                if (is_stored) {
                    tiff_unpack(&page->samples, row, page->planes, page->block + y * page->block_stride,
                                count);
                }
                for (size_t i = 0; !is_stored && i < count; i++) {
                    store_exactly(row, format->type, i * page->planes, page->unstored);
                }
            }
        }
    }
    return true;
}
#endif
