/* TGA through stb, which would accept a truncated file and ignore an origin on the right. */
#include "codec/stb/stb.h"

enum { HEADER_SIZE = 18, FOOTER_SIZE = 26 };
enum {
    AUTHOR_AT = 2,
    COMMENT_AT = 43,
    COMMENT_SIZE = 324,
    ALPHA_KIND_AT = 494,
    EXTENSION_SIZE,
    USEFUL_ALPHA = 3
};
enum { TYPE_MAPPED = 1, TYPE_COLOUR = 2, TYPE_GREY = 3, TYPE_RUNS = 8 };
enum { ORIGIN_RIGHT = 0x10, ALPHA_BITS = 0x0f };

static bool is_depth(int bits) {
    return bits == 8 || bits == 15 || bits == 16 || bits == 24 || bits == 32;
}

/* TGA has no signature, so the whole header must make sense. */
bool tga_recognises(const uint8_t *head, size_t size) {
    if (size < HEADER_SIZE || !is_depth(head[16]) || load_little(head + 12, 2) == 0 ||
        load_little(head + 14, 2) == 0) {
        return false;
    }
    const int type = head[2] & ~TYPE_RUNS;
    return head[1] == 1
               ? type == TYPE_MAPPED && is_depth(head[7]) && (head[16] == 8 || head[16] == 16)
               : head[1] == 0 && (type == TYPE_COLOUR || type == TYPE_GREY) && load_little(head + 3, 4) == 0;
}

static bool holds_all_pixels(const Buffer *file, size_t pixel_count) {
    const uint8_t *head = file->data;
    const size_t pixel_size = CEIL_DIV((size_t)head[16], 8);
    size_t at = HEADER_SIZE + head[0] + load_little(head + 5, 2) * CEIL_DIV((size_t)head[7], 8);
    if (!(head[2] & TYPE_RUNS)) {
        return at + pixel_count * pixel_size <= file->size;
    }
    size_t done = 0;
    while (done < pixel_count && at < file->size) {
        const size_t count = (file->data[at] & 127u) + 1;
        at += 1 + (file->data[at] & 128 ? 1 : count) * pixel_size;
        done += count;
    }
    return done >= pixel_count && at <= file->size;
}

/* The optional record at the end of the file, or NULL. */
static const uint8_t *find_extension(const Buffer *file) {
    const uint8_t *footer = file->data + file->size - MIN(FOOTER_SIZE, file->size);
    const size_t at = load_little(footer, 4);
    return file->size > FOOTER_SIZE && memcmp(footer + 8, "TRUEVISION-XFILE", 16) == 0 && at > 0 &&
                   at + EXTENSION_SIZE <= file->size
               ? file->data + at
               : NULL;
}

static void take_comments(Metadata *metadata, const uint8_t *head, const uint8_t *extension) {
    const char *const texts[] = {(const char *)head + HEADER_SIZE,
                                 extension ? (const char *)extension + AUTHOR_AT : "",
                                 extension ? (const char *)extension + COMMENT_AT : ""};
    const size_t sizes[] = {head[0], COMMENT_AT - AUTHOR_AT, COMMENT_SIZE};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const size_t size = strnlen(texts[i], sizes[i]);
        if (size > 0) {
            metadata_add(metadata, (Blob){.kind = BLOB_COMMENT}, texts[i], size);
        }
    }
}

static bool is_invisible(const ImageInfo *info) {
    const size_t size = image_bytes(&info->format), channels = (size_t)info->format.channels;
    size_t i = channels - 1;
    while (i < size && info->pixels[i] == 0) {
        i += channels;
    }
    return i >= size;
}

/* A file that declares no alpha may hold anything in its spare byte. */
static void make_opaque(const Reader *reader) {
    const ImageInfo *info = &reader->info;
    const size_t size = image_bytes(&info->format), channels = (size_t)info->format.channels;
    const uint8_t first = info->pixels[channels - 1];
    bool varies = false;
    for (size_t i = channels - 1; i < size; i += channels) {
        varies |= info->pixels[i] != first;
        info->pixels[i] = UINT8_MAX;
    }
    if (varies) {
        READER_NOTE(reader, "the header declares no alpha, so the spare byte of each pixel is left out");
    }
}

static bool open_tga(Reader *reader, Error *error) {
    if (!reader_load(reader, error)) {
        return false;
    }
    const Buffer *file = &reader->input.window;
    const uint8_t *head = file->data;
    const size_t width = load_little(head + 12, 2), height = load_little(head + 14, 2);
    const int bits = head[1] ? head[7] : head[16];
    const int channels = bits == 16 && (head[2] & ~TYPE_RUNS) == TYPE_GREY ? 2
                         : bits == 15 || bits == 16                        ? 3
                                                                           : bits / 8;
    if (load_little(head + 3, 2) != 0) {
        return FAIL(error, "a TGA palette that does not start at index 0 is not supported");
    }
    if (!holds_all_pixels(file, width * height)) {
        return FAIL_TRUNCATED(error);
    }
    reader->info.metadata.orientation = head[17] & ORIGIN_RIGHT ? 2 : 1;
    if (!reader_set_picture(reader, (int64_t)width, (int64_t)height, channels, IMGCONV_U8, channels % 2 == 0,
                            error) ||
        !stb_decode(reader, file->data, file->size, error)) {
        return false;
    }
    const uint8_t *extension = find_extension(file);
    take_comments(&reader->info.metadata, head, extension);
    const bool declares_alpha =
        (head[17] & ALPHA_BITS) || (extension && extension[ALPHA_KIND_AT] >= USEFUL_ALPHA);
    /* Writers disagree on whether those bits speak of a palette or of grey, so there only blank alpha goes.
     */
    if (reader->info.format.has_alpha && !declares_alpha && (head[16] == 32 || is_invisible(&reader->info))) {
        make_opaque(reader);
    }
    return true;
}

const Decoder tga_decoder = {.open = open_tga};

const Encoder tga_encoder = {.begin = stb_begin, .end = stb_end};
