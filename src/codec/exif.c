#include "codec/exif.h"

#include "codec/io/bytes.h"

enum { HEADER_SIZE = 8, ENTRY_SIZE = 12, VALUE_AT = 8 };
enum { TYPE_SHORT = 3, TYPE_LONG = 4, TYPE_RATIONAL = 5 };
enum { UNIT_INCH = 2, UNIT_CENTIMETRE = 3 };
enum {
    TAG_ORIENTATION = 0x112,
    TAG_X_RESOLUTION = 0x11a,
    TAG_Y_RESOLUTION = 0x11b,
    TAG_RESOLUTION_UNIT = 0x128,
    TAG_THUMBNAIL = 0x201,
    TAG_THUMBNAIL_SIZE = 0x202
};

typedef struct {
    uint8_t *data;
    uint64_t size;
    bool big_endian;
} Block;

static bool holds(const Block *block, uint64_t at, uint64_t size) {
    return at <= block->size && size <= block->size - at;
}

/* Outside the block, reads give 0 and writes do nothing. */
static uint64_t get(const Block *block, uint64_t at, size_t size) {
    return holds(block, at, size) ? load_number(block->data + at, size, block->big_endian) : 0;
}

static void put(const Block *block, uint64_t at, size_t size, uint64_t value) {
    if (holds(block, at, size)) {
        store_number(block->data + at, size, block->big_endian, value);
    }
}

static uint64_t directory_end(const Block *block, uint64_t directory) {
    return directory + 2 + ENTRY_SIZE * get(block, directory, 2);
}

/* The tag's entry, or the end of the block. */
static uint64_t find(const Block *block, uint64_t directory, unsigned tag) {
    const uint64_t end = directory_end(block, directory);
    for (uint64_t at = directory + 2; at < end && holds(block, at, ENTRY_SIZE); at += ENTRY_SIZE) {
        if (get(block, at, 2) == tag) {
            return at;
        }
    }
    return block->size;
}

static size_t whole_size(const Block *block, uint64_t entry) {
    const uint64_t type = get(block, entry + 2, 2);
    return type == TYPE_SHORT ? 2 : type == TYPE_LONG ? 4 : 0;
}

static uint64_t whole_value(const Block *block, uint64_t directory, unsigned tag) {
    const uint64_t entry = find(block, directory, tag);
    return get(block, entry + VALUE_AT, whole_size(block, entry));
}

static double dots_per_inch(const Block *block, uint64_t directory, unsigned tag) {
    const uint64_t entry = find(block, directory, tag), at = get(block, entry + VALUE_AT, 4);
    const uint64_t unit = whole_value(block, directory, TAG_RESOLUTION_UNIT), below = get(block, at + 4, 4);
    if (get(block, entry + 2, 2) != TYPE_RATIONAL || below == 0) {
        return 0;
    }
    const double per_inch = unit == UNIT_CENTIMETRE ? 2.54 : unit == UNIT_INCH || unit == 0;
    return per_inch * (double)get(block, at, 4) / (double)below;
}

static void erase_thumbnail(const Block *block, uint64_t first_directory) {
    const uint64_t link = directory_end(block, first_directory), directory = get(block, link, 4);
    if (directory >= HEADER_SIZE) {
        const uint64_t at = whole_value(block, directory, TAG_THUMBNAIL);
        const uint64_t size = whole_value(block, directory, TAG_THUMBNAIL_SIZE);
        if (at > link && at < block->size) {
            memset(block->data + at, 0, MIN(size, block->size - at));
        }
        put(block, link, 4, 0);
    }
}

bool exif_adopt(Metadata *metadata, const uint8_t *block, size_t size, int *orientation, Error *error) {
    if (metadata->exif.size > 0 ||
        !(BEGINS_WITH(block, size, "II*\0") || BEGINS_WITH(block, size, "MM\0*"))) {
        return true;
    }
    if (!buffer_append(&metadata->exif, block, size, error)) {
        return false;
    }
    const Block kept = {metadata->exif.data, size, block[0] == 'M'};
    const uint64_t directory = get(&kept, 4, 4);
    if (directory < HEADER_SIZE) {
        return true;
    }
    const uint64_t stated = whole_value(&kept, directory, TAG_ORIENTATION);
    const uint64_t entry = find(&kept, directory, TAG_ORIENTATION);
    *orientation = stated >= 1 && stated <= 8 ? (int)stated : 1;
    put(&kept, entry + VALUE_AT, whole_size(&kept, entry), 1);
    if (metadata->x_dpi == 0) {
        metadata->x_dpi = dots_per_inch(&kept, directory, TAG_X_RESOLUTION);
        metadata->y_dpi = dots_per_inch(&kept, directory, TAG_Y_RESOLUTION);
    }
    erase_thumbnail(&kept, directory);
    return true;
}
