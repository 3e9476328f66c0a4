#include "codec/metadata/metadata.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_METADATA = 64 << 20, MEMORY_PARTS = 8, BLOB_OVERHEAD = 256, LABEL_SIZE = 64, LIST_SIZE = 600 };

Metadata metadata_new(const char *file, size_t max_memory, const Notes *notes) {
    return (Metadata){.limit = MIN(MAX_METADATA, max_memory / MEMORY_PARTS), .notes = notes, .file = file};
}

void metadata_free(Metadata *metadata) {
    for (Blob *blob; (blob = metadata->first); free(blob)) {
        metadata->first = blob->next;
        buffer_free(&blob->bytes);
    }
}

const char *blob_label(const Blob *blob) {
    static const char *const labels[BLOB_ERASED + 1] = {[BLOB_PROFILE] = "colour profile",
                                                        [BLOB_EXIF] = "EXIF",
                                                        [BLOB_XMP] = "XMP",
                                                        [BLOB_IPTC] = "IPTC",
                                                        [BLOB_PHOTOSHOP] = "Photoshop resources",
                                                        [BLOB_COMMENT] = "comment",
                                                        [BLOB_NO_DATA] = "no-data value",
                                                        [BLOB_PNG_CHUNK] = "PNG chunks",
                                                        [BLOB_TIFF_FIELD] = "TIFF tags",
                                                        [BLOB_FITS_CARD] = "FITS header",
                                                        [BLOB_FITS_UNITS] = "other FITS units",
                                                        [BLOB_SIDE_FILE] = "the files beside the map",
                                                        [BLOB_RADIANCE_LINE] = "Radiance header",
                                                        [BLOB_ERASED] = ""};
    return blob->label ? blob->label : blob->kind == BLOB_UNFIT ? blob_text(blob) : labels[blob->kind];
}

void blob_mark_unfit(Blob *blob) {
    blob->label = blob_label(blob);
    blob->kind = BLOB_UNFIT;
}

bool metadata_has_room(const Metadata *metadata, uint64_t size, const char *label) {
    const size_t left = metadata->limit - MIN(metadata->size + BLOB_OVERHEAD, metadata->limit);
    if (size >= left) {
        note(metadata->notes, "%s: metadata over the limit of %.4g MB is left out: %s", metadata->file,
             (double)metadata->limit / 1e6, label);
    }
    return size < left;
}

void metadata_note_damage(const Metadata *metadata, const char *label) {
    note(metadata->notes, "%s: damaged metadata is left out: %s", metadata->file, label);
}

Blob *metadata_add(Metadata *metadata, Blob blob, const void *bytes, size_t size) {
    const char *label = blob.kind == BLOB_UNFIT ? "further items" : blob_label(&blob);
    if (!metadata_has_room(metadata, size, *label ? label : "further items")) {
        return NULL;
    }
    blob.bytes = (Buffer){allocate_zeroed(size + 1, 1, NULL), .size = size, .capacity = size + 1};
    Blob *added = blob.bytes.data ? allocate_briefly(1, sizeof *added, NULL) : NULL;
    if (!added) {
        note(metadata->notes, "%s: metadata is left out for lack of memory: %s", metadata->file, label);
        buffer_free(&blob.bytes);
        return NULL;
    }
    if (bytes) {
        memcpy(blob.bytes.data, bytes, size);
    }
    metadata->size += size + BLOB_OVERHEAD;
    *added = blob;
    *(metadata->first ? &metadata->last->next : &metadata->first) = added;
    return metadata->last = added;
}

void metadata_add_unfit(Metadata *metadata, const char *format, ...) {
    char label[LABEL_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label, sizeof label, format, arguments);
    va_end(arguments);
    metadata_add(metadata, (Blob){.kind = BLOB_UNFIT}, label, strlen(label));
}

Blob *blob_find(Blob *from, BlobKind kind, uint32_t tag) {
    while (from && !(from->kind == kind && (tag == 0 || from->tag == tag))) {
        from = from->next;
    }
    return from;
}

Blob *metadata_find(const Metadata *metadata, BlobKind kind, uint32_t tag) {
    return blob_find(metadata->first, kind, tag);
}

void blob_replace(Blob *blob, size_t start, size_t end, const void *bytes, size_t size) {
    Buffer *buffer = &blob->bytes;
    const size_t rest = buffer->size - end;
    if (!buffer_reserve(buffer, start + size + rest + 1, NULL)) {
        blob_mark_unfit(blob);
        return;
    }
    memmove(buffer->data + start + size, buffer->data + end, rest);
    if (size > 0) {
        memcpy(buffer->data + start, bytes, size);
    }
    blob->is_edited = true;
    buffer->size = start + size + rest;
    buffer->data[buffer->size] = '\0';
}

/* Each label stands in the list between ", " and ",". */
static void add_once(char list[LIST_SIZE], const char *label) {
    char item[LABEL_SIZE + 4];
    snprintf(item, sizeof item, " %s,", label);
    for (const char *at = list; (at = strstr(at, item)); at++) {
        if (at == list || at[-1] == ',') {
            return;
        }
    }
    append_text(list, LIST_SIZE, "%s", *label ? item : "");
}

void metadata_note_losses(const Metadata *metadata, unsigned carried, const char *extension,
                          const Notes *notes) {
    char homeless[LIST_SIZE] = "", unfit[LIST_SIZE] = "";
    EACH_BLOB (blob, metadata) {
        if (blob->kind != BLOB_ERASED && !(carried & CARRIES(blob->kind))) {
            add_once(blob->kind == BLOB_UNFIT ? unfit : homeless, blob_label(blob));
        }
    }
    if (metadata->x_dpi > 0 && !(carried & CARRIES_RESOLUTION)) {
        add_once(homeless, "resolution");
    }
    if (*homeless) {
        note(notes, ".%s is written without this metadata:%.*s", extension, (int)strlen(homeless) - 1,
             homeless);
    }
    if (*unfit) {
        note(notes, "metadata that may be untrue of the result is left out:%.*s", (int)strlen(unfit) - 1,
             unfit);
    }
}
