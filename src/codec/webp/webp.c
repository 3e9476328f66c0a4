/* WebP. libwebp codes the pixels, whole; the chunks around them are read and written here. */
#include "codec/format.h"
#include "codec/io/library.h"

enum { RIFF_HEAD = 12, CHUNK_HEAD = 8 };

bool webp_recognises(const uint8_t *head, size_t size) {
    return size >= RIFF_HEAD && memcmp(head, "RIFF", 4) == 0 && memcmp(head + 8, "WEBP", 4) == 0;
}

#ifdef HAVE_libwebp
#include <webp/decode.h>
#include <webp/encode.h>

#include "codec/deflate/deflate.h"
#include "codec/metadata/exif.h"

#define FUNCTIONS(X)                                                                                         \
    X(WebPGetFeaturesInternal)                                                                               \
    X(WebPDecodeRGBInto)                                                                                     \
    X(WebPDecodeRGBAInto)                                                                                    \
    X(WebPConfigInitInternal)                                                                                \
    X(WebPConfigLosslessPreset)                                                                              \
    X(WebPPictureInitInternal)                                                                               \
    X(WebPPictureImportRGB) X(WebPPictureImportRGBA) X(WebPPictureFree) X(WebPEncode)
DEFINE_LIBRARY("libwebp", "libwebp.so.7", FUNCTIONS, NULL);
#else
DEFINE_ABSENT_LIBRARY("libwebp");
#endif

static bool load(Error *error) {
    return library_load(&library) || FAIL(error, "WebP needs libwebp: %s", library.failure.message);
}

void webp_describe(char *text, size_t size) {
    library_describe(&library, "not available", text, size);
}

#ifdef HAVE_libwebp
/* The extended header is flags, and at CANVAS_AT the width and height less 1, in three bytes each. A frame of
 * an animation starts with half its left and top. */
enum { EXTENDED_SIZE = 10, CANVAS_AT = 4, FRAME_HEAD = 16 };
enum { HAS_XMP = 4, HAS_EXIF = 8, HAS_ALPHA = 16, HAS_PROFILE = 32 };
enum { LOSSY_FORMAT = 1, DEFAULT_QUALITY = 90 };
/* What the library takes for a pixel, as measured. Alpha is always coded losslessly. */
enum { DECODING_BYTES = 5, LOSSY_BYTES = 10, LOSSLESS_BYTES = 44 };

#define FAIL_DAMAGED(error) FAIL(error, "the WebP is damaged")

typedef struct {
    const uint8_t *pixels, *pixels_end; /* from the first chunk of the first frame */
    const uint8_t *extended, *frame;    /* or NULL */
    int frames;
} Chunks;

static bool is_chunk(const uint8_t *chunk, const char *name) {
    return memcmp(chunk, name, 4) == 0;
}

static void take_chunk(Metadata *metadata, Chunks *chunks, const uint8_t *chunk, size_t size) {
    const uint8_t *data = chunk + CHUNK_HEAD;
    if (is_chunk(chunk, "VP8X") && size >= EXTENDED_SIZE) {
        chunks->extended = data;
    } else if (is_chunk(chunk, "ALPH") || is_chunk(chunk, "VP8 ") || is_chunk(chunk, "VP8L")) {
        chunks->pixels = chunks->pixels ? chunks->pixels : chunk;
        chunks->pixels_end = data + size;
    } else if (is_chunk(chunk, "ANMF") && size > FRAME_HEAD) {
        if (chunks->frames++ == 0) {
            *chunks = (Chunks){data + FRAME_HEAD, data + size, chunks->extended, data, 1};
        }
    } else if (is_chunk(chunk, "EXIF")) {
        exif_adopt(metadata, data, size);
    } else if (is_chunk(chunk, "ICCP") || is_chunk(chunk, "XMP ")) {
        metadata_add(metadata, (Blob){.kind = is_chunk(chunk, "ICCP") ? BLOB_PROFILE : BLOB_XMP}, data, size);
    } else if (!is_chunk(chunk, "ANIM")) {
        metadata_add_unfit(metadata, "an unknown WebP chunk");
    }
}

static bool decode(Reader *reader, const Chunks *chunks, Error *error) {
    const size_t size = (size_t)(chunks->pixels_end - chunks->pixels);
    WebPBitstreamFeatures coded;
    if (!chunks->pixels || (chunks->frame && !chunks->extended) ||
        api.WebPGetFeaturesInternal(chunks->pixels, size, &coded, WEBP_DECODER_ABI_VERSION) !=
            VP8_STATUS_OK) {
        return FAIL_DAMAGED(error);
    }
    /* The first frame of an animation may cover only a part of a clear canvas. */
    const int64_t left = chunks->frame ? 2 * (int64_t)load_little(chunks->frame, 3) : 0,
                  top = chunks->frame ? 2 * (int64_t)load_little(chunks->frame + 3, 3) : 0,
                  width =
                      chunks->frame ? (int64_t)load_little(chunks->extended + CANVAS_AT, 3) + 1 : coded.width,
                  height = chunks->frame ? (int64_t)load_little(chunks->extended + CANVAS_AT + 3, 3) + 1
                                         : coded.height;
    const bool alpha = coded.has_alpha || coded.width < width || coded.height < height;
    if (left + coded.width > width || top + coded.height > height) {
        return FAIL_DAMAGED(error);
    }
    if (!reader_set_picture(reader, width, height, 3 + alpha, IMGCONV_U8, alpha, error) ||
        !reader_hold_pixels(reader, size + DECODING_BYTES * (size_t)coded.width * (size_t)coded.height,
                            error)) {
        return false;
    }
    ImageInfo *info = &reader->info;
    const size_t stride = row_bytes(&info->format), bytes = image_bytes(&info->format),
                 corner = (size_t)top * stride + (size_t)left * 4;
    memset(info->pixels, 0, chunks->frame ? bytes : 0);
    info->metadata.is_lossy = coded.format == LOSSY_FORMAT;
    return (alpha ? api.WebPDecodeRGBAInto : api.WebPDecodeRGBInto)(
               chunks->pixels, size, info->pixels + corner, bytes - corner, (int)stride) ||
           FAIL_DAMAGED(error);
}

static bool open_webp(Reader *reader, Error *error) {
    const uint8_t *file;
    if (!load(error) || !reader_peek(reader, RIFF_HEAD, &file, error)) {
        return false;
    }
    const size_t size = CHUNK_HEAD + (size_t)load_little(file + 4, 4);
    if (!reader_peek(reader, size, &file, error)) {
        return false;
    }
    Chunks chunks = {0};
    for (size_t at = RIFF_HEAD; at + CHUNK_HEAD <= size;) {
        const size_t chunk_size = load_little(file + at + 4, 4);
        if (chunk_size > size - at - CHUNK_HEAD) {
            metadata_note_damage(&reader->info.metadata, "a WebP chunk");
            break;
        }
        take_chunk(&reader->info.metadata, &chunks, file + at, chunk_size);
        at += CHUNK_HEAD + ROUND_UP(chunk_size, 2);
    }
    reader->has_more_frames = chunks.frames > 1;
    if (reader->has_more_frames) {
        reader_leave_out(reader, "only the first of %d frames can be read", chunks.frames);
    }
    input_advance(&reader->input, size);
    return decode(reader, &chunks, error);
}

static bool is_lossy(const Writer *writer) {
    return writer->options.quality > 0 || writer->metadata->is_lossy;
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    (void)metadata;
    const ImageFormat *image = &writer->image;
    if (MAX(image->width, image->height) > WEBP_MAX_DIMENSION) {
        return FAIL(error, "%dx%d is over the limit of %d pixels a side for .webp", image->width,
                    image->height, WEBP_MAX_DIMENSION);
    }
    const size_t pixel_bytes = is_lossy(writer) && !image->has_alpha ? LOSSY_BYTES : LOSSLESS_BYTES;
    return load(error) &&
           writer_hold_pixels(writer, pixel_bytes * (size_t)image->width * (size_t)image->height, error);
}

static int on_write(const uint8_t *data, size_t size, const WebPPicture *picture) {
    return buffer_append(picture->custom_ptr, data, size, NULL);
}

static bool encode_pixels(const Writer *writer, Buffer *coded, Error *error) {
    const ImageFormat *image = &writer->image;
    const WriteOptions *options = &writer->options;
    WebPConfig config;
    WebPPicture picture;
    const int quality = options->quality > 0 ? options->quality : DEFAULT_QUALITY;
    if (!api.WebPConfigInitInternal(&config, WEBP_PRESET_DEFAULT, (float)quality, WEBP_ENCODER_ABI_VERSION) ||
        !api.WebPPictureInitInternal(&picture, WEBP_ENCODER_ABI_VERSION) ||
        (!is_lossy(writer) && !api.WebPConfigLosslessPreset(&config, deflate_effort(options->compression)))) {
        return FAIL(error, "libwebp is not the version that this build is for");
    }
    config.exact = picture.use_argb = !is_lossy(writer); /* even the colours under clear pixels stay */
    picture.width = image->width;
    picture.height = image->height;
    picture.writer = on_write;
    picture.custom_ptr = coded;
    const bool encoded = (image->has_alpha ? api.WebPPictureImportRGBA : api.WebPPictureImportRGB)(
                             &picture, writer->pixels, (int)row_bytes(image)) &&
                         api.WebPEncode(&config, &picture);
    const int code = picture.error_code;
    api.WebPPictureFree(&picture);
    return encoded ||
           FAIL(error, "libwebp failed to encode the image (%s)",
                code == VP8_ENC_ERROR_PARTITION0_OVERFLOW || code == VP8_ENC_ERROR_PARTITION_OVERFLOW
                    ? "too much detail for one file; lower --quality"
                    : "out of memory");
}

/* `blob` may be NULL. */
static void put_chunk(Buffer *out, const char *name, const Blob *blob) {
    if (blob) {
        buffer_put_text(out, name);
        buffer_put_number(out, 4, false, blob->bytes.size);
        buffer_put(out, blob->bytes.data, ROUND_UP(blob->bytes.size, 2)); /* the zero after a blob pads it */
    }
}

/* Writes the file that the library made, with the metadata around its pixels. */
static bool write_file(Writer *writer, const Buffer *coded, Error *error) {
    Output *output = &writer->output;
    const Blob *profile = metadata_find(writer->metadata, BLOB_PROFILE, 0),
               *exif = metadata_find(writer->metadata, BLOB_EXIF, 0),
               *xmp = metadata_find(writer->metadata, BLOB_XMP, 0);
    if (!profile && !exif && !xmp) {
        return output_write(output, coded->data, coded->size, error);
    }
    Buffer before = {0}, after = {0};
    put_chunk(&before, "ICCP", profile);
    put_chunk(&after, "EXIF", exif);
    put_chunk(&after, "XMP ", xmp);
    WebPBitstreamFeatures features = {0};
    api.WebPGetFeaturesInternal(coded->data, coded->size, &features, WEBP_DECODER_ABI_VERSION);
    /* Metadata needs the extended header, which takes the place of the library's own. */
    uint8_t head[RIFF_HEAD + CHUNK_HEAD + EXTENDED_SIZE] = "RIFF....WEBPVP8X\x0a";
    uint8_t *extended = head + RIFF_HEAD + CHUNK_HEAD;
    const size_t skipped = is_chunk(coded->data + RIFF_HEAD, "VP8X") ? sizeof head : RIFF_HEAD;
    store_number(head + 4, 4, false,
                 sizeof head - CHUNK_HEAD + before.size + coded->size - skipped + after.size);
    extended[0] = (profile ? HAS_PROFILE : 0) | (exif ? HAS_EXIF : 0) | (xmp ? HAS_XMP : 0) |
                  (features.has_alpha ? HAS_ALPHA : 0);
    store_number(extended + CANVAS_AT, 3, false, (uint64_t)writer->image.width - 1);
    store_number(extended + CANVAS_AT + 3, 3, false, (uint64_t)writer->image.height - 1);
    const bool written = output_write(output, head, sizeof head, error) &&
                         output_write_parts(output, &before, error) &&
                         output_write(output, coded->data + skipped, coded->size - skipped, error) &&
                         output_write_parts(output, &after, error);
    buffer_free(&before);
    buffer_free(&after);
    return written;
}

static bool end(Writer *writer, Error *error) {
    Buffer coded = {0};
    const bool written = encode_pixels(writer, &coded, error) && write_file(writer, &coded, error);
    buffer_free(&coded);
    return written;
}

const Decoder webp_decoder = {.open = open_webp, .next = reader_next_file};
const Encoder webp_encoder = {.begin = begin, .end = end};
#else
static bool refuse_reading(Reader *reader, Error *error) {
    (void)reader;
    return load(error);
}

static bool refuse_writing(Writer *writer, const Metadata *metadata, Error *error) {
    (void)writer, (void)metadata;
    return load(error);
}

const Decoder webp_decoder = {.open = refuse_reading};
const Encoder webp_encoder = {.begin = refuse_writing};
#endif
