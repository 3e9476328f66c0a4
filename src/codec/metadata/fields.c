#include "codec/metadata/fields.h"

#include <stdlib.h>

#include "codec/io/bytes.h"

enum { USUAL_BYTES = 512 };

/* Small, since a stack has these for every page. Those that were added first have their values first. */
typedef struct {
    uint16_t parent, tag, type; /* as in tag_leads_on */
    uint32_t at, size;
} Field;

/* Returns the room for the values, or NULL. */
static uint8_t *add_field(Fields *fields, int parent, int tag, int type, size_t size) {
    Buffer *values = &fields->values;
    const Field field = {(uint16_t)parent, (uint16_t)tag, (uint16_t)type, (uint32_t)values->size,
                         (uint32_t)size};
    const size_t needed = size_sum(values->size, size);
    Error *failure = &fields->failure;
    if (failure->status != IMGCONV_OK ||
        (needed > UINT32_MAX && !FAIL(failure, "a TIFF directory is too large")) ||
        !buffer_reserve(values, needed > values->capacity ? needed + values->size + USUAL_BYTES : needed,
                        failure) ||
        !buffer_reserve(&fields->list, USUAL_BYTES, failure) ||
        !buffer_append(&fields->list, &field, sizeof field, failure)) {
        return NULL;
    }
    values->size = needed;
    return memset(values->data + field.at, 0, size);
}

static void put(uint8_t *to, size_t size, uint64_t value) {
    store_number(to, size, HOST_IS_BIG_ENDIAN, value);
}

void fields_add(Fields *fields, int tag, int type, const void *values, size_t size) {
    uint8_t *room = size > 0 ? add_field(fields, 0, tag, type, ROUND_UP(size, type_size(type))) : NULL;
    if (room) {
        memcpy(room, values, size);
    }
}

void fields_add_wholes(Fields *fields, int tag, int type, size_t count, const uint64_t *list,
                       uint64_t value) {
    const size_t size = type_size(type);
    uint8_t *room = count > 0 ? add_field(fields, 0, tag, type, size_product(count, size)) : NULL;
    for (size_t i = 0; room && i < count; i++) {
        put(room + i * size, size, list ? list[i] : value);
    }
}

bool fields_have(const Fields *fields, int tag) {
    const Field *list = (const Field *)fields->list.data;
    bool found = false;
    for (size_t i = 0; i < fields->list.size / sizeof *list; i++) {
        found |= list[i].parent == 0 && list[i].tag == tag;
    }
    return found;
}

typedef struct {
    Fields *fields;
    bool (*wanted)(int tag);
    size_t limit;
} Copy;

static void copy_directory(const Copy *copy, const Directory *directory, int parent);

static void copy_inner_directory(const Copy *copy, const Entry *entry, int parent) {
    Fields *fields = copy->fields;
    const size_t before = fields->list.size;
    const uint64_t at = entry_whole(entry, 0);
    Directory directory = {0};
    fields->lost_damaged |= at > 0 && !directory_read(entry->file, at, &directory, NULL);
    copy_directory(copy, &directory, entry->tag);
    free(directory.entries);
    if (fields->list.size > before) {
        add_field(fields, parent, entry->tag, TYPE_LONG, 4);
    }
}

static void copy_directory(const Copy *copy, const Directory *directory, int parent) {
    Fields *fields = copy->fields;
    for (size_t i = 0; i < directory->count; i++) {
        const Entry *entry = &directory->entries[i];
        if (parent == 0 && !copy->wanted(entry->tag)) {
            continue;
        }
        if (entry->tag == TAG_MAKER_NOTE) {
            fields->lost_maker_note = true;
        } else if (!entry->is_sound || size_sum(fields->values.size, entry->size) > copy->limit) {
            fields->lost_damaged = true;
        } else if (tag_leads_on(parent, entry->tag)) {
            if (entry == directory_find(directory, entry->tag)) { /* and is not a repeat */
                copy_inner_directory(copy, entry, parent);
            }
        } else if (entry->count > 0 && entry->type < TYPE_DIRECTORY) {
            uint8_t *room = add_field(fields, parent, entry->tag, entry->type, entry->size);
            fields->lost_damaged |= room && !entry_fetch(entry, room);
        }
    }
}

void fields_copy(Fields *fields, const Directory *directory, bool (*wanted)(int tag), size_t limit) {
    copy_directory(&(Copy){fields, wanted, limit}, directory, 0);
}

static int compare_fields(const void *first, const void *second) {
    const Field *a = first, *b = second;
    return a->tag != b->tag ? a->tag - b->tag : (a->at > b->at) - (a->at < b->at);
}

typedef struct {
    const Fields *fields;
    size_t word;
    uint64_t base;
    Buffer *out;
} Store;

/* Moves `*index` to the next field of a directory. */
static const Field *next_field(const Fields *fields, int parent, size_t *index, const Field *previous) {
    const Field *list = (const Field *)fields->list.data;
    while (*index < fields->list.size / sizeof *list) {
        const Field *field = &list[(*index)++];
        if (field->parent == parent &&
            (!previous || previous->tag != field->tag || field->tag == TAG_DESCRIPTION)) {
            return field;
        }
    }
    return NULL;
}

/* Puts the entries, a link of 0, and then what the entries point to. Returns where the link lies. */
static size_t store_directory(const Store *store, int parent) {
    Buffer *out = store->out;
    const size_t word = store->word, count_size = word == 8 ? 8 : 2, entry_size = 4 + 2 * word;
    size_t count = 0, index = 0;
    for (const Field *field = NULL; (field = next_field(store->fields, parent, &index, field));) {
        count++;
    }
    buffer_put_number(out, count_size, HOST_IS_BIG_ENDIAN, count);
    size_t at = out->size;
    buffer_put(out, NULL, count * entry_size + word);
    index = 0;
    for (const Field *field = NULL;
         !out->refused && (field = next_field(store->fields, parent, &index, field)); at += entry_size) {
        const bool leads_on = tag_leads_on(parent, field->tag);
        const uint8_t *values = store->fields->values.data + field->at;
        uint8_t *entry = out->data + at;
        put(entry, 2, (uint64_t)field->tag);
        put(entry + 2, 2, leads_on && word == 8 ? TYPE_DIRECTORY8 : (uint64_t)field->type);
        put(entry + 4, word, field->size / MAX(type_size(field->type), 1));
        if (field->size <= word && !leads_on) {
            memcpy(entry + 4 + word, values, field->size);
            continue;
        }
        put(entry + 4 + word, word, store->base + out->size);
        if (leads_on) {
            store_directory(store, field->tag);
        } else {
            buffer_put(out, values, field->size);
            buffer_put(out, NULL, field->size % 2);
        }
    }
    return at;
}

bool fields_check(const Fields *fields, Error *error) {
    if (fields->failure.status != IMGCONV_OK) {
        *error = fields->failure;
    }
    return fields->failure.status == IMGCONV_OK;
}

bool fields_store(Fields *fields, bool big, bool is_last, uint64_t base, Buffer *out, Error *error) {
    if (!fields_check(fields, error)) {
        return false;
    }
    if (fields->list.size > 0) {
        qsort(fields->list.data, fields->list.size / sizeof(Field), sizeof(Field), compare_fields);
    }
    const Store store = {fields, big ? 8 : 4, base, out};
    const size_t link = store_directory(&store, 0);
    if (!buffer_check(out, error)) {
        return false;
    }
    put(out->data + link, store.word, is_last ? 0 : base + out->size);
    return true;
}

void fields_store_header(uint8_t *header, bool big, uint64_t first_directory) {
    memset(header, HOST_IS_BIG_ENDIAN ? 'M' : 'I', 2);
    put(header + 2, 2, big ? 43 : 42);
    put(header + 4, 4, 0);
    put(header + 4, 2, 8); /* BigTIFF's offset size; a classic TIFF overwrites it below */
    put(header + (big ? 8 : 4), big ? 8 : 4, first_directory);
}

void fields_free(Fields *fields) {
    buffer_free(&fields->list);
    buffer_free(&fields->values);
}
