#include "codec_files.h"

#include <dirent.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { TEST_MEMORY = 64 << 20, ROW_PADDING = 24 };

static char scratch[4096];

static void require(bool condition, const char *what) {
    if (!condition) {
        perror(what);
        abort();
    }
}

int count_files(void) {
    DIR *folder = opendir(".");
    require(folder, "opendir");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    }
    closedir(folder);
    return count;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_scratch_folder(void) {
    enum { OPEN_FOLDERS = 8 };
    require(nftw(scratch, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0, scratch);
}

void enter_scratch_folder(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/imgconv-test-XXXXXX", parent && parent[0] == '/' ? parent : "/tmp");
    require(mkdtemp(scratch) && chdir(scratch) == 0, scratch);
    atexit(remove_scratch_folder);
}

void put_file(const char *path, const void *bytes, size_t size) {
    unlink(path); /* rewriting a file makes ext4 flush it */
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, path);
}

Buffer get_file(const char *path) {
    Buffer content = {0};
    Error error;
    FILE *file = fopen(path, "rb");
    require(file, path);
    uint8_t block[4096];
    for (size_t count; (count = fread(block, 1, sizeof block, file)) > 0;) {
        require(buffer_append(&content, block, count, &error), path);
    }
    fclose(file);
    return content;
}

Picture random_picture(const ImageFormat *format, uint64_t *seed) {
    const Picture picture = {.format = *format, .pixels = malloc(image_bytes(format))};
    require(picture.pixels, "malloc");
    /* Some pictures are noise and some have long runs, which compress by other paths. */
    const int longest_run = random_between(seed, 0, 1) ? 1 : 3000;
    uint64_t bits = 0;
    for (size_t i = 0, left = 0; i < row_samples(format) * (size_t)format->height; i++, left--) {
        if (left == 0) {
            left = (size_t)random_between(seed, 1, longest_run);
            bits = random_bits(seed);
            bits = bits << 32 | random_bits(seed);
        }
        if (sample_is_float(format->type)) {
            store_real(picture.pixels, format->type, i, (double)(int64_t)bits / 3e15);
        } else {
            store_whole(picture.pixels, format->type, i,
                        (int64_t)(format->maxval ? bits % ((uint64_t)format->maxval + 1) : bits));
        }
    }
    return picture;
}

static bool read_frame(Reader *reader, Picture *picture, Error *error) {
    const ImageInfo *info = reader_info(reader);
    const size_t size = row_bytes(&info->format);
    if (!memory_check(image_bytes(&info->format), TEST_MEMORY, error)) {
        return false;
    }
    *picture = (Picture){info->format, info->magnitude, info->access,
                         allocate(image_bytes(&info->format), 1, error)};
    bool ok = picture->pixels != NULL;
    for (int y = 0; ok && y < info->format.height; y += 7) {
        ok = reader_read(
            reader, &(Rows){picture->pixels + (size_t)y * size, size, y, MIN(7, info->format.height - y)},
            error);
    }
    return ok;
}

bool load_picture(const char *path, Picture *picture, Error *error) {
    *picture = (Picture){0};
    Reader *reader = reader_open(path, &(ReadOptions){.max_memory = TEST_MEMORY}, error);
    bool ok = reader && read_frame(reader, picture, error);
    for (bool found = true; ok && found;) {
        ok = reader_next_frame(reader, &found, error);
    }
    reader_close(reader);
    if (!ok) {
        free(picture->pixels);
        picture->pixels = NULL;
    }
    return ok;
}

static bool write_bands(Writer *writer, const Picture *picture, int band_rows, Error *error) {
    const int height = picture->format.height, bands = CEIL_DIV(height, band_rows);
    const size_t size = row_bytes(&picture->format), stride = size + ROW_PADDING;
    uint8_t *padded = calloc((size_t)height, stride);
    Buffer *encoded = calloc((size_t)bands, sizeof *encoded);
    require(padded && encoded, "calloc");
    for (size_t y = 0; y < (size_t)height; y++) {
        memcpy(padded + y * stride, picture->pixels + y * size, size);
    }
    bool ok = true;
    for (int step = -bands; step < bands; step++) {
        const int band = step < 0 ? -step - 1 : step, first = band * band_rows;
        const Rows rows = {padded + (size_t)first * stride, stride, first, MIN(band_rows, height - first)};
        ok = ok && (step < 0 ? writer_encode : writer_append)(writer, &rows, &encoded[band], error);
        if (step >= 0) {
            buffer_free(&encoded[band]);
        }
    }
    free(encoded);
    free(padded);
    return ok;
}

bool save_picture(const char *path, const Picture *picture, int granules, int compression, Error *error) {
    const WriteOptions options = {.compression = compression, .max_memory = TEST_MEMORY};
    Writer *writer = writer_open(path, format_named(strrchr(path, '.') + 1), &options, error);
    const bool ok = writer && writer_begin_frame(writer, &picture->format, NULL, error) &&
                    write_bands(writer, picture, granules * writer_needs(writer).row_multiple, error) &&
                    writer_end_frame(writer, error) && writer_commit(writer, error);
    writer_close(writer);
    return ok;
}

bool same_picture(const Picture *a, const Picture *b) {
    const ImageFormat *format = &a->format;
    bool same = format->height == b->format.height && row_samples(format) == row_samples(&b->format);
    const bool whole = !sample_is_float(format->type) && !sample_is_float(b->format.type);
    for (size_t i = 0; same && i < row_samples(format) * (size_t)format->height; i++) {
        same = whole ? load_whole(a->pixels, format->type, i) == load_whole(b->pixels, b->format.type, i)
                     : load_real(a->pixels, format->type, i) == load_real(b->pixels, b->format.type, i);
    }
    return same;
}
