/* The first frame of a GIF through stb, which would accept a truncated file and drop other frames silently.
 */
#include "codec/stb/stb.h"

enum { HEADER_SIZE = 13, DESCRIPTOR_SIZE = 10, LABEL_CONTROL = 0xf9, LABEL_COMMENT = 0xfe };

typedef struct {
    int frames;
    bool transparent; /* the first frame may leave pixels unpainted */
} Survey;

bool gif_recognises(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "GIF87a") || BEGINS_WITH(head, size, "GIF89a");
}

static size_t palette_size(uint8_t flags) {
    return flags & 128 ? (size_t)6 << (flags & 7) : 0;
}

/* `extension` is its label and then blocks, each after its size. */
static void take_extension(Metadata *metadata, const uint8_t *extension, size_t size) {
    const uint8_t *end = extension + size;
    if (BEGINS_WITH(extension, size, "\xff\x0bXMP") || BEGINS_WITH(extension, size, "\xff\x0bICC")) {
        metadata_add_unfit(metadata, "a GIF's %.3s", (const char *)extension + 2);
    }
    Blob *comment = extension[0] == LABEL_COMMENT && size > 1
                        ? metadata_add(metadata, (Blob){.kind = BLOB_COMMENT}, NULL, size)
                        : NULL;
    if (comment) {
        comment->bytes.size = 0;
        for (const uint8_t *block = extension + 1; block < end; block += 1 + *block) {
            memcpy(comment->bytes.data + comment->bytes.size, block + 1, *block);
            comment->bytes.size += *block;
        }
    }
}

static bool survey_blocks(const Buffer *file, Survey *survey, Metadata *metadata, Error *error) {
    const uint8_t *data = file->data;
    size_t at = file->size < HEADER_SIZE ? file->size : HEADER_SIZE + palette_size(data[10]);
    while (at < file->size && data[at] != ';') {
        if (data[at] != ',' && data[at] != '!') {
            return FAIL(error, "the GIF is damaged at byte %zu", at);
        }
        if (file->size - at < (data[at] == ',' ? DESCRIPTOR_SIZE : 4)) {
            return FAIL_TRUNCATED(error);
        }
        const size_t start = at;
        if (data[at] == ',') {
            survey->transparent |= survey->frames++ == 0 && memcmp(data + at + 5, data + 6, 4) != 0;
            at += DESCRIPTOR_SIZE + palette_size(data[at + 9]) + 1;
        } else {
            survey->transparent |= survey->frames == 0 && data[at + 1] == LABEL_CONTROL && (data[at + 3] & 1);
            at += 2;
        }
        while (at < file->size && data[at] > 0) {
            at += 1u + data[at];
        }
        if (data[start] == '!' && at < file->size) {
            take_extension(metadata, data + start + 1, at - start - 1);
        }
        at++;
    }
    return at >= file->size ? FAIL_TRUNCATED(error)
                            : survey->frames > 0 || FAIL(error, "the GIF holds no image");
}

static bool open_gif(Reader *reader, Error *error) {
    const Buffer *file = &reader->input.window;
    Survey survey = {0};
    if (!reader_load(reader, error) || !survey_blocks(file, &survey, &reader->info.metadata, error) ||
        !reader_set_picture(reader, load_little(file->data + 6, 2), load_little(file->data + 8, 2),
                            3 + survey.transparent, IMGCONV_U8, survey.transparent, error) ||
        !stb_decode(reader, file->data, file->size, error)) {
        return false;
    }
    reader->info.metadata.has_new_values = true; /* from a palette */
    reader->has_more_frames = survey.frames > 1;
    if (reader->has_more_frames) {
        reader_leave_out(reader, "only the first of %d frames can be read", survey.frames);
    }
    return true;
}

const Decoder gif_decoder = {.open = open_gif};
