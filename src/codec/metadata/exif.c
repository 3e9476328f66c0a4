#include "codec/metadata/exif.h"

#include <stdlib.h>

#include "codec/io/bytes.h"

enum { HEADER_SIZE = 8, MOST_PREVIEWS = 8 };
enum { UNIT_INCH = 2, UNIT_CENTIMETRE = 3 };

typedef struct {
    Input input;
    TiffFile file;
    Directory main; /* free its entries */
} Block;

static bool open_block(Block *block, const uint8_t *bytes, size_t size) {
    *block = (Block){.input = input_view(bytes, size)};
    return tiff_file_open(&block->file, &block->input) && !block->file.is_big &&
           block->file.first_directory >= HEADER_SIZE &&
           directory_read(&block->file, block->file.first_directory, &block->main, NULL);
}

static double dots_per_inch(const Directory *directory, int tag) {
    const uint64_t unit = directory_whole(directory, TAG_RESOLUTION_UNIT);
    const double per_inch = unit == UNIT_CENTIMETRE ? 2.54 : unit == UNIT_INCH || unit == 0;
    return per_inch * entry_rational(directory_find(directory, tag));
}

void exif_adopt(Metadata *metadata, const uint8_t *bytes, size_t size) {
    const size_t skipped = BEGINS_WITH(bytes, size, EXIF_LABEL) ? sizeof EXIF_LABEL - 1 : 0;
    const Blob *first = metadata_find(metadata, BLOB_EXIF, 0);
    if (first) {
        if (first->bytes.size != size - skipped) {
            metadata_add_unfit(metadata, "a second EXIF block");
        }
        return;
    }
    Block block;
    if (open_block(&block, bytes + skipped, size - skipped)) {
        const uint64_t stated = directory_whole(&block.main, TAG_ORIENTATION);
        metadata->orientation = stated <= 8 ? (int)stated : 0;
        if (metadata->x_dpi == 0) {
            metadata->x_dpi = dots_per_inch(&block.main, TAG_X_RESOLUTION);
            metadata->y_dpi = dots_per_inch(&block.main, TAG_Y_RESOLUTION);
        }
        metadata_add(metadata, (Blob){.kind = BLOB_EXIF}, bytes + skipped, size - skipped);
    } else {
        metadata_note_damage(metadata, "EXIF");
    }
    free(block.main.entries);
}

static void put_whole(const Entry *entry, uint64_t index, int64_t value) {
    if (entry && index < entry->count && (entry->type == TYPE_SHORT || entry->type == TYPE_LONG)) {
        const size_t size = type_size(entry->type);
        store_number(entry->file->input->window.data + entry->at + index * size, size,
                     entry->file->big_endian, (uint64_t)MAX(value, 0));
    }
}

static void put_size(const Directory *directory, int width_tag, const ImageFormat *image) {
    put_whole(directory_find(directory, width_tag), 0, image->width);
    put_whole(directory_find(directory, width_tag + 1), 0, image->height);
}

static void swap_resolutions(const Block *block) {
    const Entry *x = directory_find(&block->main, TAG_X_RESOLUTION),
                *y = directory_find(&block->main, TAG_Y_RESOLUTION);
    uint8_t *data = block->input.window.data, saved[8];
    if (x && y && x->size == sizeof saved && y->size == sizeof saved) {
        memcpy(saved, data + x->at, sizeof saved);
        memmove(data + x->at, data + y->at, sizeof saved);
        memcpy(data + y->at, saved, sizeof saved);
    }
}

/* Its values are a centre, and perhaps a diameter or a width and a height. */
static void move_subject(const Entry *entry, int orientation, const Change *change) {
    const bool swaps = orientation >= 5;
    int64_t old[4];
    for (size_t i = 0; i < COUNT_OF(old); i++) {
        old[i] = (uint32_t)entry_whole(entry, i ^ swaps);
    }
    const bool from_right = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation >= 7;
    put_whole(entry, 0, (from_right ? change->before.width - 1 - old[0] : old[0]) - change->left);
    put_whole(entry, 1, (from_bottom ? change->before.height - 1 - old[1] : old[1]) - change->top);
    for (size_t i = 2; entry && entry->count == COUNT_OF(old) && i < COUNT_OF(old); i++) {
        put_whole(entry, i, old[i]);
    }
}

/* A wrong offset must not take the main directory with it. */
static void erase(const Block *block, uint64_t at, uint64_t size) {
    if (at >= HEADER_SIZE && at < block->input.size) {
        size = MIN(size, block->input.size - at);
        if (at >= block->main.end || at + size <= block->file.first_directory) {
            memset(block->input.window.data + at, 0, size);
        }
    }
}

static void erase_preview_directories(const Block *block) {
    static const int places[][2] = {{TAG_THUMBNAIL, TAG_THUMBNAIL_SIZE},
                                    {TAG_STRIP_OFFSETS, TAG_STRIP_SIZES},
                                    {TAG_TILE_OFFSETS, TAG_TILE_SIZES}};
    Directory preview = {.next = block->main.next};
    for (int n = 0; n < MOST_PREVIEWS && preview.next >= HEADER_SIZE; n++) {
        directory_read(&block->file, preview.next, &preview, NULL);
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            const Entry *offsets = directory_find(&preview, places[i][0]),
                        *sizes = directory_find(&preview, places[i][1]);
            uint64_t left = block->input.size; /* parts that overlap would take long */
            for (uint64_t part = 0; offsets && part < offsets->count; part++) {
                const uint64_t size = MIN(entry_whole(sizes, part), left);
                erase(block, entry_whole(offsets, part), size);
                left -= size;
            }
        }
        free(preview.entries);
    }
    erase(block, block->main.end, 4);
}

/* Makers' notes hold previews too, each in a way of its own, but they are all JPEGs. */
static void erase_inner_jpegs(const Block *block) {
    const uint8_t *data = block->input.window.data, *end = data + block->input.size;
    for (const uint8_t *at = data; (at = memmem(at, (size_t)(end - at), "\xff\xd8\xff", 3)); at++) {
        /* The same three bytes are also two negative numbers, but no marker and short length follows those.
         */
        if (end - at < 5 || at[3] < 0xc0 || at[3] == 0xff || at[4] >= 0x80) {
            continue;
        }
        const uint8_t *scan = memmem(at, (size_t)(end - at), "\xff\xda\0", 3);
        const uint8_t *last = scan ? memmem(scan, (size_t)(end - scan), "\xff\xd9", 2) : NULL;
        if (!last) {
            return;
        }
        erase(block, (uint64_t)(at - data), (uint64_t)(last + 2 - at));
        at = last;
    }
}

void exif_fit(Blob *exif, const Metadata *metadata, const Change *change) {
    Block block;
    if (!open_block(&block, exif->bytes.data, exif->bytes.size)) {
        blob_mark_unfit(exif);
        return;
    }
    put_whole(directory_find(&block.main, TAG_ORIENTATION), 0, 1);
    put_size(&block.main, TAG_WIDTH, &change->after);
    if (is_transposed(metadata)) {
        swap_resolutions(&block);
    }
    Directory photo;
    const uint64_t at = directory_whole(&block.main, TAG_EXIF);
    if (at >= HEADER_SIZE && directory_read(&block.file, at, &photo, NULL)) {
        put_size(&photo, TAG_EXIF_WIDTH, &change->after);
        move_subject(directory_find(&photo, TAG_SUBJECT_AREA), metadata->orientation, change);
        move_subject(directory_find(&photo, TAG_SUBJECT_LOCATION), metadata->orientation, change);
        free(photo.entries);
    }
    erase_preview_directories(&block);
    erase_inner_jpegs(&block);
    free(block.main.entries);
}

static bool suits_a_page(int tag) {
    return !tag_is_structural(tag) && tag != TAG_PROFILE;
}

void exif_copy_fields(const Blob *exif, Fields *fields, size_t limit) {
    Block block;
    fields->lost_damaged |= !open_block(&block, exif->bytes.data, exif->bytes.size);
    fields_copy(fields, &block.main, suits_a_page, limit);
    free(block.main.entries);
}
