#include "codec/metadata/photoshop.h"

#include "codec/io/bytes.h"

enum { LEAST_HEAD = 12, NAME_AT = 6 };
enum {
    ID_RESOLUTION = 1005,
    ID_IPTC = 1028,
    ID_GUIDES = 1032,
    ID_OLD_PREVIEW,
    ID_PREVIEW = 1036,
    ID_PROFILE = 1039,
    ID_SLICES = 1050,
    ID_EXIF = 1058,
    ID_OTHER_EXIF,
    ID_XMP,
    ID_IPTC_DIGEST,
    ID_FIRST_PATH = 2000,
    ID_LAST_PATH = 2999
};

typedef struct {
    uint32_t id;
    size_t start, data, size, end;
} Resource;

/* A resource is a signature, an id, a name with its length, and data with its size. The last two are padded
 * to even sizes. Start from {0}. */
static bool next_resource(const uint8_t *bytes, size_t size, Resource *resource) {
    const size_t at = resource->end;
    if (size - at < LEAST_HEAD || bytes[at] == 0) {
        return false;
    }
    const size_t data = at + NAME_AT + ROUND_UP((size_t)1 + bytes[at + NAME_AT], 2) + 4;
    const size_t data_size = data <= size ? load_big(bytes + data - 4, 4) : 0;
    if (data > size || data_size > size - data) {
        return false;
    }
    *resource = (Resource){load_big(bytes + at + 4, 2), at, data, data_size,
                           MIN(data + ROUND_UP(data_size, 2), size)};
    return true;
}

static bool remove_resources(Blob *blob, bool (*is_unwanted)(uint32_t id)) {
    uint8_t *bytes = blob->bytes.data;
    const size_t size = blob->bytes.size;
    size_t kept = 0;
    blob->label = "";
    for (Resource resource = {0}; next_resource(bytes, size, &resource);) {
        if (!is_unwanted(resource.id)) {
            memmove(bytes + kept, bytes + resource.start, resource.end - resource.start);
            kept += resource.end - resource.start;
            blob->label = resource.id == ID_IPTC_DIGEST ? blob->label : NULL;
        }
    }
    blob->bytes.size = kept;
    blob->kind = kept > 0 ? blob->kind : BLOB_ERASED;
    return kept < size;
}

static bool is_preview_or_copy(uint32_t id) {
    return id == ID_IPTC || id == ID_OLD_PREVIEW || id == ID_PREVIEW || id == ID_PROFILE ||
           id == ID_RESOLUTION || (id >= ID_EXIF && id <= ID_XMP);
}

static bool is_place(uint32_t id) {
    return id == ID_GUIDES || id == ID_SLICES || (id >= ID_FIRST_PATH && id <= ID_LAST_PATH);
}

void photoshop_adopt(Metadata *metadata, const uint8_t *resources, size_t size) {
    Resource resource = {0};
    while (next_resource(resources, size, &resource)) {
        if (resource.id == ID_IPTC && resource.size > 0 && !metadata_find(metadata, BLOB_IPTC, 0)) {
            metadata_add(metadata, (Blob){.kind = BLOB_IPTC}, resources + resource.data, resource.size);
        }
    }
    if (resource.end < size && resources[resource.end] != 0) {
        metadata_note_damage(metadata, "Photoshop resources");
    }
    Blob *rest = metadata_add(metadata, (Blob){.kind = BLOB_PHOTOSHOP}, resources, resource.end);
    if (rest) {
        remove_resources(rest, is_preview_or_copy);
    }
}

bool photoshop_remove_places(Blob *resources) {
    return remove_resources(resources, is_place);
}

void photoshop_put(const Metadata *metadata, Buffer *out) {
    const Blob *iptc = metadata_find(metadata, BLOB_IPTC, 0),
               *rest = metadata_find(metadata, BLOB_PHOTOSHOP, 0);
    if (iptc) {
        buffer_put_text(out, "8BIM");
        buffer_put_number(out, 2, true, ID_IPTC);
        buffer_put(out, NULL, 2); /* an empty name */
        buffer_put_number(out, 4, true, iptc->bytes.size);
        buffer_put(out, iptc->bytes.data, ROUND_UP(iptc->bytes.size, 2)); /* the zero after a blob pads it */
    }
    if (rest) {
        buffer_put(out, rest->bytes.data, rest->bytes.size);
    }
}
