/* What a file format implements, and what the reader and writer offer it. Errors at this level do not name
 * the file: the functions of codec.h add that. */
#pragma once

#include "codec/codec.h"
#include "codec/io/bytes.h"
#include "codec/io/input.h"
#include "codec/io/output.h"
#include "codec/side_files.h"

#define METRES_PER_INCH 0.0254

/* Only `open` is required. */
struct Decoder {
    size_t state_size;
    /* Fills reader->info from the header, and the pixels too if it calls reader_hold_pixels. */
    bool (*open)(Reader *reader, Error *error);
    bool (*read)(Reader *reader, const Rows *rows, Error *error);
    bool (*finish)(Reader *reader, Error *error); /* after the frame's last row */
    /* As `open`, for the following frame. It is the format's own decoder that is asked, even after
     * reader_use. */
    bool (*next)(Reader *reader, bool *found, Error *error);
    void (*close)(Reader *reader);
};

struct Reader {
    ReadOptions options;
    Input input;
    ImageInfo info;
    const Decoder *decoder;
    void *state;        /* the decoder's, zeroed at first */
    bool is_piped;      /* as it was opened */
    bool rows_can_fail; /* unread rows of a random-access frame may hide damage */
    _Atomic int rows_read;
    bool finished;
    size_t working_bytes; /* see reader_claim */
    Error failure;        /* of a sequential decoder, which cannot go on after one */
    /* These outlast a frame. */
    int frames;                /* opened so far */
    bool has_more_frames;      /* the file has frames that the decoder skips */
    bool declares_measurement; /* a stack says so on its first page alone */
    char lost_part[160];       /* see reader_leave_out */
    int attached_images;       /* that follow it and belong to it, by its own account */
    Size photo_size;           /* of a frame from a camera, which may append other pictures unannounced */
    char name[];
};

/* Takes over `input`, whether it succeeds or not. */
Reader *reader_open_input(Input *input, const char *name, const ReadOptions *options, Error *error);

/* A second reader of a TIFF, for the page whose directory lies at `at`, as it is stored. Close it first. */
Reader *reader_open_page(const Reader *reader, uint64_t at, Error *error);

/* Whether these samples of the current frame, whose metadata is in, are a measurement. */
bool reader_finds_measurement(Reader *reader, const ImageFormat *samples);

/* Hands the file to another decoder, from within `open`. */
bool reader_use(Reader *reader, const Decoder *decoder, Error *error);

/* A `next` for formats whose files can follow each other, perhaps with padding. */
bool reader_next_file(Reader *reader, bool *found, Error *error);

/* A note that starts with the file's name. */
#define READER_NOTE(reader, format, ...)                                                                     \
    note((reader)->options.notes, "%s: " format, (reader)->name, ##__VA_ARGS__)

/* As input_load, within the reader's limit. */
bool reader_load(Reader *reader, Error *error);

/* Shows the next `size` bytes of the input, which may move those shown before. */
bool reader_peek(Reader *reader, size_t size, const uint8_t **bytes, Error *error);

/* Checks the size and describes a picture. */
bool reader_set_picture(Reader *reader, int64_t width, int64_t height, int64_t channels, SampleType type,
                        bool has_alpha, Error *error);

/* Counts memory that the decoder needs beside the pixels for as long as the frame lasts. */
bool reader_claim(Reader *reader, size_t bytes, Error *error);

/* Checks that the reader may take this much more for a moment. */
bool reader_check_memory(const Reader *reader, size_t more, Error *error);

/* Makes the frame resident. The decoder needs `extra` bytes beside the pixels, which it then fills in. */
bool reader_hold_pixels(Reader *reader, size_t extra, Error *error);
Rows reader_all_rows(const Reader *reader);

/* Makes the frame resident and fills it through the decoder's `read`. */
bool reader_read_whole(Reader *reader, Error *error);

/* Replaces the pixels of a resident image by the displayed ones. */
bool orient_image(ImageInfo *info, Error *error);

/* Every function may be NULL. Without `append`, what `encode` left in the buffer is written. */
struct Encoder {
    size_t state_size;
    bool (*begin)(Writer *writer, const Metadata *metadata, Error *error);
    bool (*encode)(Writer *writer, const Rows *rows, Buffer *encoded, Error *error);
    bool (*append)(Writer *writer, const Rows *rows, Buffer *encoded, Error *error);
    bool (*end)(Writer *writer, Error *error);    /* of a frame */
    bool (*finish)(Writer *writer, Error *error); /* of the file */
    void (*close)(Writer *writer);
};

/* How rows lie in a format that stores them as they are. */
typedef struct {
    uint64_t position;
    size_t row_size;
    bool big_endian, bottom_up, packed_bits;
    bool planar;     /* all the rows of one channel, then those of the next */
    bool flips_sign; /* big-endian unsigned samples are stored as signed ones, less half their range */
} Raster;

struct Writer {
    WriteOptions options;
    const FileFormat *format;
    Output output;
    const Encoder *encoder;
    void *state; /* the encoder's, zeroed at first */
    int frames;  /* begun so far */
    ImageFormat image;
    const Metadata *metadata;
    Raster raster;
    uint8_t *pixels; /* see writer_hold_pixels */
    uint8_t *mask;   /* see writer_mask_row */
    SideFiles side_files;
    WriterNeeds needs;
    size_t used_by_others;
    const char *stand_in; /* as in ImageInfo */
    char name[];
};

/* Hands the file to another encoder, from within `begin`. */
bool writer_use(Writer *writer, const Encoder *encoder, const Metadata *metadata, Error *error);

/* For metadata of a kind that the format carries. */
void writer_note_loss(const Writer *writer, const char *label, const char *cause);

/* Counts `bytes` as all that the writer holds, if there is room for them. */
bool writer_claim(Writer *writer, size_t bytes, Error *error);

/* Gathers the frame in writer->pixels for `end`, which needs `extra` bytes more, in place of encoding bands.
 */
bool writer_hold_pixels(Writer *writer, size_t extra, Error *error);

/* The parts of an encoder for raw rows. raster_begin writes the header and works out position and row size.
 */
bool raster_begin(Writer *writer, const void *header, size_t size, Raster layout, Error *error);
bool raster_encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error);
bool raster_append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error);
bool raster_end(Writer *writer, Error *error);

/* Finds the format from the first bytes, which it leaves in the input. `name` tells kinds of text apart, and
 * a camera's raw file from a TIFF. */
const FileFormat *format_of_content(Input *input, const char *name, Error *error);
const FileFormat *netpbm_format(int kind); /* by the character after the P */

static inline bool writes(const Writer *writer, const char *extension) {
    return strcmp(writer->format->extension, extension) == 0;
}

extern const Decoder netpbm_decoder, npy_decoder, text_decoder, png_decoder, jpeg_decoder, tiff_decoder,
    bmp_decoder, tga_decoder, gif_decoder, hdr_decoder, webp_decoder, fits_decoder;
extern const Encoder netpbm_encoder, npy_encoder, text_encoder, png_encoder, jpeg_encoder, tiff_encoder,
    bmp_encoder, tga_encoder, hdr_encoder, webp_encoder, fits_encoder;

Recogniser netpbm_recognises, png_recognises, jpeg_recognises, tiff_recognises, bmp_recognises,
    tga_recognises, gif_recognises, hdr_recognises, webp_recognises, fits_recognises;
Describer png_describe, jpeg_describe, tiff_describe, webp_describe, fits_describe;
