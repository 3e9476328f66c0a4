/* What travels from input to output beside the pixels: a list of tagged blobs. Readers fill it, metadata_fit
 * corrects it for the result, and writers take the kinds that they know. Nothing here can fail: what is too
 * large, or finds no memory, is left out with a note. */
#pragma once

#include <math.h>

#include "core/image.h"
#include "core/memory.h"

typedef enum {
    BLOB_PROFILE, /* ICC */
    BLOB_EXIF,    /* TIFF-structured */
    BLOB_XMP,
    BLOB_IPTC,
    BLOB_PHOTOSHOP,  /* its image resources, but for those that are blobs of their own */
    BLOB_COMMENT,    /* with a `type`, it is known not to be UTF-8 */
    BLOB_NO_DATA,    /* the value that marks a missing sample, as text */
    BLOB_PNG_CHUNK,  /* `tag` is its name */
    BLOB_TIFF_FIELD, /* with `tag` and `type`, in the machine's byte order */
    BLOB_FITS_CARD,
    BLOB_FITS_UNITS,    /* a FitsUnits, with a FitsSide as `tag` */
    BLOB_SIDE_FILE,     /* one that lay beside the image, with a SideFile as `tag` */
    BLOB_RADIANCE_LINE, /* without its line end */
    BLOB_UNFIT,         /* no writer takes it, since it may be untrue of the result; a note names it */
    BLOB_ERASED         /* nor this, which nobody will miss */
} BlobKind;

enum { CARD_SIZE = 80, CARD_VALUE_AT = 10, CARD_NUMBER_END = 30 }; /* of FITS */

/* The last two hold a satellite's camera model. */
typedef enum { SIDE_WORLD = 1, SIDE_PROJECTION, SIDE_AUX_XML, SIDE_RPB, SIDE_RPC_TEXT } SideFile;

typedef struct Blob {
    BlobKind kind;
    uint32_t tag;
    int type;
    const char *label; /* for notes. NULL takes the kind's, and with "" no note is needed */
    bool is_essential; /* it says what the samples mean, so --strip keeps it */
    bool is_edited;
    Buffer bytes; /* a zero follows them */
    struct Blob *next;
} Blob;

enum { MOST_STACK_AXES = 8 };

/* The axes along which the frames of a file follow each other, the slowest first. */
typedef struct {
    bool is_stated; /* the file gives the axes, from this frame on; there may be none */
    int count;
    int64_t sides[MOST_STACK_AXES];
    char names[MOST_STACK_AXES +
               1];     /* Z for depth, ? for an axis without a name, and other letters for the rest */
    const char *doubt; /* why the frames may not lie as the axes say; or NULL */
} Stack;

static inline void stack_add_axis(Stack *stack, char name, int64_t side) {
    if (stack->count < MOST_STACK_AXES) {
        stack->names[stack->count] = name;
        stack->sides[stack->count++] = side;
    } else {
        stack->doubt = "it has too many axes";
    }
}

/* The frames that the axes make, up to INT32_MAX. */
static inline int64_t stack_frames(const Stack *stack) {
    size_t frames = 1;
    for (int i = 0; i < stack->count; i++) {
        frames = size_product(frames, (size_t)stack->sides[i]);
    }
    return (int64_t)MIN(frames, INT32_MAX);
}

/* A zero means unknown. */
typedef struct {
    Blob *first, *last;
    size_t size, limit; /* in bytes */
    const Notes *notes;
    const char *file;
    const char *obstacle; /* why a place that the output would state cannot be made true; or NULL */

    int orientation; /* as in EXIF; above 1, the reader turns the image */
    double x_dpi, y_dpi;
    int colours;  /* 1, 3 or 4: the first channels are grey, RGB or CMYK, and the others are further bands */
    int alpha_at; /* if not 0, alpha was this channel before the reader moved it to the end */
    /* The reader made its channels from a palette or inks; gave them other values, as from Lab; or scaled
     * them. */
    bool has_new_channels, has_new_values, is_scaled;
    bool white_is_zero; /* on a screen; the samples of a measurement are not inverted for that */
    bool has_mask;      /* the result's holes go into a mask, since every value of its samples may be valid */
    bool starts_unit, has_more_units; /* it is the first plane of a FITS image; other units follow that */
    bool is_lossy;
    bool has_one_axis;     /* a FITS spectrum */
    bool has_channel_axis; /* of an array, even one with a single channel */
    Stack stack;
    /* Of a JPEG: its quantisation tables in natural order, and each component's sampling factors. */
    int jpeg_components;
    uint16_t jpeg_tables[3][64];
    uint8_t jpeg_sampling[3][2];
} Metadata;

/* How a result differs from the image that was read. */
typedef struct {
    ImageFormat before, after;
    int left, top; /* where the result's first pixel lay */
    /* In a volume: the plane on which the result's first one lay, and how many planes fewer it has.
     * `depth_axis` counts in the metadata's stack. */
    int front, dropped, depth_axis;
    bool is_cropped; /* to a fixed size, whatever the input's */
    /* A flat image of value v becomes gain * v + centre, a bias aside. The gain is NaN if channels differ
     * in it. */
    double gain, centre;
    bool is_data;          /* its samples were not scaled to the depth of `after` */
    bool says_measurement; /* the file is to declare that it is one */
    bool strips, replaces_input;
    unsigned carried; /* the kinds that the output's format holds */
    bool is_marked;   /* the result's missing samples, with `mark` */
    double mark;
    bool has_mask;          /* instead of that */
    bool overrules_no_data; /* samples of the declared value were filtered like any other */
} Change;

Metadata metadata_new(const char *file, size_t max_memory, const Notes *notes);
void metadata_free(Metadata *metadata);

/* A loop also visits the blobs that are added during it. */
#define EACH_BLOB(blob, metadata) for (Blob * (blob) = (metadata)->first; (blob); (blob) = (blob)->next)
#define EACH_BLOB_OF(kind, blob, metadata)                                                                   \
    for (Blob * (blob) = metadata_find(metadata, kind, 0); (blob); (blob) = blob_find((blob)->next, kind, 0))

/* Whether `size` more bytes can be kept. If not, a note says that `label` is left out. */
bool metadata_has_room(const Metadata *metadata, uint64_t size, const char *label);

/* Copies the bytes, or leaves them to the caller if `bytes` is NULL. Returns NULL if the blob is left out. */
Blob *metadata_add(Metadata *metadata, Blob blob, const void *bytes, size_t size);

/* Records by name something that the file holds and no output gets. */
void metadata_add_unfit(Metadata *metadata, const char *format, ...) PRINTF_LIKE(2);

void metadata_note_damage(const Metadata *metadata, const char *label);

/* These return the first blob that matches, or NULL. A `tag` of 0 matches any. */
Blob *blob_find(Blob *from, BlobKind kind, uint32_t tag);
Blob *metadata_find(const Metadata *metadata, BlobKind kind, uint32_t tag);

/* Names, in one note for each cause, what the kinds in the mask `carried` do not cover. */
void metadata_note_losses(const Metadata *metadata, unsigned carried, const char *extension,
                          const Notes *notes);

#define CARRIES(kind) (1u << (kind))
#define CARRIES_RESOLUTION CARRIES(BLOB_ERASED + 1)

const char *blob_label(const Blob *blob);
void blob_mark_unfit(Blob *blob);

/* Puts `size` bytes in the place of those from `start` to `end`. Without memory, the blob becomes unfit. */
void blob_replace(Blob *blob, size_t start, size_t end, const void *bytes, size_t size);

static inline char *blob_text(const Blob *blob) {
    return (char *)blob->bytes.data;
}

static inline bool is_turned(const Metadata *metadata) {
    return metadata->orientation > 1;
}

static inline bool is_transposed(const Metadata *metadata) {
    return metadata->orientation >= 5;
}

static inline bool is_resized(const Change *change) {
    return change->before.width != change->after.width || change->before.height != change->after.height;
}

/* Whether a sample that the filter leaves alone no longer has the value that it had in the file. */
static inline bool is_rescaled(const Metadata *metadata, const Change *change) {
    const int white = change->before.maxval, new_white = change->after.maxval;
    return metadata->has_new_values || metadata->is_scaled ||
           (!change->is_data && new_white && white != new_white);
}

/* Whether a scale and an offset that turn samples into physical values can be made true of the result. */
static inline bool keeps_calibration(const Metadata *metadata, const Change *change) {
    return change->before.channels == change->after.channels && !is_rescaled(metadata, change) &&
           change->centre == 0 && !isnan(change->gain);
}

/* Records why `blob` would state a wrong place. That does not matter if the output has no room for the blob.
 */
static inline void obstruct(Metadata *metadata, const Blob *blob, const Change *change,
                            const char *obstacle) {
    metadata->obstacle = change->carried & CARRIES(blob->kind) ? obstacle : metadata->obstacle;
}
