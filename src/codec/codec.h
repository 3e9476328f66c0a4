/* Reading and writing images. Every error from here already names its file. */
#pragma once

#include "codec/metadata/metadata.h"
#include "filter/kernel.h"

/* ---- Formats ---- */

/* What a format can store. Unless a depth is named, it is 8 bits. */
enum {
    HOLDS_GREY = 1 << 0,
    HOLDS_COLOUR = 1 << 1,
    HOLDS_ALPHA = 1 << 2,
    HOLDS_ANY_CHANNELS = 1 << 3,
    HOLDS_1_BIT = 1 << 4,
    HOLDS_16_BITS = 1 << 5,
    HOLDS_ANY_MAXVAL = 1 << 6,
    HOLDS_F32 = 1 << 7,
    HOLDS_ANY_TYPE = 1 << 8, /* but for 16-bit floats; a format without this is for pictures only */
    HOLDS_DATA = 1 << 9,     /* its numbers have no scale, as in text and .npy */
    HOLDS_FRAMES = 1 << 10,
    HOLDS_ALPHA_ANYWHERE = 1 << 11,
    FORMS_STREAMS = 1 << 12, /* whole files may follow each other, though most programs read only the first */
    HOLDS_GZIP = 1 << 13,    /* gzip wraps the whole file */
    HOLDS_MASK = 1 << 14,
    MARKS_FLOATS_WITH_NAN = 1 << 15, /* it can declare no other value for a missing float */
    HOLDS_F16 = 1 << 16,
    HOLDS_STACKS = 1 << 17 /* the frames of one stack, but not separate images that share a file */
};

typedef struct Decoder Decoder;
typedef struct Encoder Encoder;
typedef bool Recogniser(const uint8_t *head, size_t size);
typedef void Describer(char *text, size_t size);

typedef struct {
    const char *extension;
    unsigned holds;
    unsigned carries;       /* the kinds of metadata that its encoder writes, as a mask of CARRIES */
    Recogniser *recognises; /* NULL for a second name of the same content */
    const Decoder *decoder;
    const Encoder *encoder; /* NULL if the format is only read */
    Describer *describe;    /* NULL if built in */
} FileFormat;

/* By extension without its dot ("ppm", "JPG"), or NULL. */
const FileFormat *format_named(const char *extension);
const FileFormat *format_at(int index);                   /* every known one, then NULL */
const FileFormat *format_of_standard_input(Error *error); /* which is left to be read from its start */
int format_ink_channels(const FileFormat *format);        /* the most channels of CMYK that it holds, or 0 */
bool format_is_text(const FileFormat *format);

/* For people: "libpng 1.6.39 with ISA-L", "stb", "built in", or why the format is not available. */
void format_describe(const FileFormat *format, char *text, size_t size);

/* The closest that `format` can store to `wanted`: its channels, alpha, type and maxval may differ. The
 * caller converts. A result with maxval 0 takes the values as they are. */
ImageFormat format_nearest(const FileFormat *format, const ImageFormat *wanted);

/* ---- Reading ---- */

typedef struct {
    int width, height; /* shape of a one-line matrix, or 0 */
    size_t max_memory; /* for whatever must be held whole */
    const Notes *notes;
    const char *layout; /* the axes of an array, as --layout names them; NULL or empty if that is not given */
    bool wants_volume;  /* a filter reaches in depth, so three axes that make no picture are dhw */
    /* How many channels the job's filter bank takes, or 0. With a bank, alpha that is not the last channel
     * counts as a plain band. */
    int bank_channels;
    int ink_channels; /* CMYK of up to this many channels stays CMYK, and any other becomes RGB */
    bool for_picture; /* the output is a picture, so unsigned samples are read as one */
    bool reads_side_files;
    const char *unit; /* of a FITS file, by its number or name; NULL for the first image and its namesakes */
    bool takes_all_units; /* every FITS image is a frame, whatever its name */
    /* If not 0, the offset of the one TIFF page to read, with its samples as stored, to serve as a mask. */
    uint64_t stored_page;
} ReadOptions;

typedef enum {
    ACCESS_SEQUENTIAL, /* each row once, in order, one call at a time */
    ACCESS_RANDOM,     /* any rows, from any number of threads */
    ACCESS_RESIDENT    /* as random, and the whole image lies in `pixels` with no padding */
} ReadAccess;

/* The image as displayed: orientation is applied. */
typedef struct {
    const FileFormat *file_format; /* found from the content */
    ImageFormat format;
    int64_t magnitude;      /* of an integer matrix: no sample lies further from zero. 0 if not known */
    int64_t type_magnitude; /* the same for any array of its type, if that has under 32 bits; or 0 */
    bool is_measurement;
    bool nan_is_missing;
    uint64_t page_at, mask_at; /* in a TIFF, where the directories of the frame and of its mask lie; or 0 */
    Metadata metadata;
    ReadAccess access;
    uint8_t *pixels;
    const char *stand_in;  /* "stb for libjpeg", if a slower codec takes a missing one's place; or NULL */
    bool size_is_unproven; /* a header on a pipe may claim rows that never come */
} ImageInfo;

typedef struct Reader Reader;

/* Opens `path` ("-" is standard input) at its first frame. */
Reader *reader_open(const char *path, const ReadOptions *options, Error *error);
const ImageInfo *reader_info(const Reader *reader); /* of the current frame */

/* Goes back to the first frame of a TIFF, FITS, .npy or text file, which reader_can_restart allows. */
bool reader_restart(Reader *reader, Error *error);
bool reader_can_restart(const Reader *reader);

/* The current frame's metadata, made true of its result; NULL if that cannot be done. Call it once for
 * a frame. */
const Metadata *reader_fit_metadata(Reader *reader, const Change *change, Error *error);

/* Hands over the current frame's metadata, for a result that is written after the reader has moved on. Free
 * it. */
Metadata reader_take_metadata(Reader *reader);

/* Notes that a part of the file, such as a frame or a mask, will not be in the result. */
void reader_leave_out(Reader *reader, const char *format, ...) PRINTF_LIKE(2);
const char *reader_lost_part(const Reader *reader); /* the first such note, or NULL */
bool reader_skips_frames(const Reader *reader);     /* whether it reads just the first of an animation's */

/* What the reader holds for the current frame, apart from small buffers of a fixed size. */
size_t reader_memory(const Reader *reader);

/* Fills `rows`, which does not run past the last row. */
bool reader_read(Reader *reader, const Rows *rows, Error *error);

/* Checks what is left of the frame (unread rows, checksums). It never waits for a following frame. */
bool reader_finish_frame(Reader *reader, Error *error);

/* Moves to the next frame of a stream, page of a TIFF or plane of a cube; `*found` is false at the end. */
bool reader_next_frame(Reader *reader, bool *found, Error *error);
void reader_close(Reader *reader);

/* ---- Writing ---- */

typedef struct {
    int quality;     /* JPEG and WebP, 1..100; 0 follows the input, or else takes the default */
    int compression; /* PNG, TIFF and WebP, 0..9; -1 for the default */
    size_t max_memory;
    const Notes *notes;
    bool size_is_unproven;  /* as in ImageInfo; no disk space is then set aside */
    const char *layout;     /* as in ReadOptions */
    bool has_no_side_files; /* so there are none to write, and no old ones to look for */
} WriteOptions;

typedef struct Writer Writer;

/* Nothing appears under `path` ("-" is standard output) before writer_commit, unless it is a pipe or device.
 */
Writer *writer_open(const char *path, const FileFormat *format, const WriteOptions *options, Error *error);

/* Says how much of max_memory others are using, which the writer then does without. */
void writer_share_memory(Writer *writer, size_t used_by_others);

/* `image` is one that format_nearest returned; `metadata` is fitted to it and lasts the frame, or is NULL; a
 * note names what the format does not carry. A second frame fails, naming the formats that can, where this
 * one holds a single image. */
bool writer_begin_frame(Writer *writer, const ImageFormat *image, const Metadata *metadata, Error *error);

bool writer_can_discard(const Writer *writer); /* false on a pipe or a device */

/* For a frame whose metadata has a mask: a bit for each pixel of a row, from the highest, to set if it
 * is valid. */
uint8_t *writer_mask_row(const Writer *writer, int y);

const char *writer_stand_in(const Writer *writer); /* as in ImageInfo */

/* What writing the current frame asks of its bands. */
typedef struct {
    /* They start at multiples of this many rows. It depends on the image alone, so that the file's bytes do
     * not depend on the height of the bands or the number of threads. */
    int row_multiple;
    bool order; /* writer_append does something, so bands must wait for each other */
    /* In bytes: */
    size_t held;       /* throughout */
    size_t growth;     /* of `held`, at most, by the end of the frame */
    size_t per_row;    /* of a band, while it is encoded */
    size_t per_thread; /* that encodes */
} WriterNeeds;

WriterNeeds writer_needs(const Writer *writer); /* NULL needs nothing */

/* A band is written by two calls: writer_encode on any thread and in any order, then writer_append in row
 * order, one call at a time. Both get the same rows, which they leave unchanged, and the same `encoded`
 * buffer, which the calling thread owns and reuses. */
bool writer_encode(Writer *writer, const Rows *rows, Buffer *encoded, Error *error);
bool writer_append(Writer *writer, const Rows *rows, Buffer *encoded, Error *error);

bool writer_end_frame(Writer *writer, Error *error); /* a pipe has the whole frame after this */
bool writer_commit(Writer *writer, Error *error);
void writer_close(Writer *writer); /* discards what was not committed */

/* ---- Kernels ---- */

/* `width` and `height` give the shape of a one-line kernel, or are 0. A file is text, .npy, or a grey image
 * or stack.
 */
bool kernel_read_file(const char *path, int width, int height, const Notes *notes, KernelData *kernel,
                      Error *error);

/* `name` stands for the text in messages. */
bool kernel_read_text(const char *name, const char *text, int width, int height, KernelData *kernel,
                      Error *error);

/* From weights in memory, with 1 to 4 axes. Wrong ones are a wrong call. */
bool kernel_copy(const char *name, const double *weights, int axes, const int *shape, KernelData *kernel,
                 Error *error);
