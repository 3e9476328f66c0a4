#include "codec/metadata/directory.h"

#include <stdlib.h>

#include "codec/io/bytes.h"

enum { CLASSIC_VERSION = 42, BIG_VERSION = 43 };

size_t type_size(int type) {
    static const uint8_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8};
    return (size_t)type < COUNT_OF(sizes) ? sizes[type] : 0;
}

bool tag_is_structural(int tag) {
    static const uint16_t ranges[][2] = {{254, 266}, {273, 274},     {277, 281},    {284, 284},
                                         {288, 293}, {317, 317},     {320, 336},    {338, 347},
                                         {512, 532}, {32995, 32998}, {50674, 50674}};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        found |= tag >= ranges[i][0] && tag <= ranges[i][1];
    }
    return found;
}

static bool fetch_number(const TiffFile *file, uint64_t at, size_t size, uint64_t *value) {
    uint8_t bytes[8];
    const bool fetched = input_fetch(file->input, at, bytes, size, NULL);
    *value = fetched ? load_number(bytes, size, file->big_endian) : 0;
    return fetched;
}

bool tiff_file_open(TiffFile *file, Input *input) {
    *file = (TiffFile){.input = input};
    uint64_t order, version;
    fetch_number(file, 0, 2, &order);
    file->big_endian = order == ('M' << 8 | 'M');
    fetch_number(file, 2, 2, &version);
    file->is_big = version == BIG_VERSION;
    const size_t word = file->is_big ? 8 : 4;
    return (file->big_endian || order == ('I' << 8 | 'I')) && (file->is_big || version == CLASSIC_VERSION) &&
           fetch_number(file, word, word, &file->first_directory);
}

static Entry parse_entry(const TiffFile *file, const uint8_t *bytes, uint64_t at) {
    const size_t word = file->is_big ? 8 : 4;
    Entry entry = {.file = file,
                   .tag = (int)load_number(bytes, 2, file->big_endian),
                   .type = (int)load_number(bytes + 2, 2, file->big_endian),
                   .count = load_number(bytes + 4, word, file->big_endian)};
    entry.size = size_product(entry.count, type_size(entry.type));
    entry.at = entry.size <= word ? at + 4 + word : load_number(bytes + 4 + word, word, file->big_endian);
    entry.is_sound = type_size(entry.type) > 0 && entry.at <= file->input->size &&
                     entry.size <= file->input->size - entry.at;
    memcpy(entry.small, bytes + 4 + word, word);
    return entry;
}

bool directory_read(const TiffFile *file, uint64_t at, Directory *directory, Error *error) {
    const size_t word = file->is_big ? 8 : 4, count_size = file->is_big ? 8 : 2, entry_size = 4 + 2 * word;
    *directory = (Directory){0};
    uint64_t count;
    if (!fetch_number(file, at, count_size, &count) || count > (file->input->size - at) / entry_size) {
        return FAIL_TRUNCATED(error);
    }
    if (count > UINT16_MAX) {
        return FAIL(error, "a TIFF directory is damaged");
    }
    uint8_t *table = allocate_briefly(count, entry_size, error);
    const bool read = table && input_fetch(file->input, at + count_size, table, count * entry_size, error) &&
                      (directory->entries = allocate_briefly(count, sizeof(Entry), error));
    for (; read && directory->count < count; directory->count++) {
        const size_t offset = directory->count * entry_size;
        directory->entries[directory->count] = parse_entry(file, table + offset, at + count_size + offset);
    }
    free(table);
    directory->end = at + count_size + count * entry_size;
    directory->has_link = fetch_number(file, directory->end, word, &directory->next);
    return read;
}

const Entry *directory_find(const Directory *directory, int tag) {
    for (size_t i = 0; i < directory->count; i++) {
        if (directory->entries[i].tag == tag && directory->entries[i].is_sound) {
            return &directory->entries[i];
        }
    }
    return NULL;
}

static bool is_inline(const Entry *entry) {
    return entry->size <= (entry->file->is_big ? 8u : 4u);
}

bool entry_fetch(const Entry *entry, void *to) {
    const TiffFile *file = entry->file;
    if (is_inline(entry)) {
        memcpy(to, entry->small, entry->size);
    } else if (!input_fetch(file->input, entry->at, to, entry->size, NULL)) {
        return false;
    }
    const bool is_pair = entry->type == TYPE_RATIONAL || entry->type == TYPE_SIGNED_RATIONAL;
    const size_t size = is_pair ? 4 : MAX(type_size(entry->type), 1);
    copy_in_order(to, to, entry->size / size, size, file->big_endian);
    return true;
}

uint64_t entry_whole(const Entry *entry, uint64_t index) {
    if (!entry || index >= entry->count || entry->type == TYPE_RATIONAL ||
        (entry->type >= TYPE_SIGNED_RATIONAL && entry->type <= TYPE_DOUBLE)) {
        return 0;
    }
    const size_t size = type_size(entry->type);
    if (is_inline(entry)) {
        return load_number(entry->small + index * size, size, entry->file->big_endian);
    }
    uint64_t value;
    fetch_number(entry->file, entry->at + index * size, size, &value);
    return value;
}

double entry_rational(const Entry *entry) {
    uint32_t parts[2] = {0};
    return entry && entry->type == TYPE_RATIONAL && entry->count == 1 && entry_fetch(entry, parts) &&
                   parts[1] > 0
               ? (double)parts[0] / parts[1]
               : 0;
}
