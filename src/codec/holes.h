/* Finds the missing samples of a frame, however its file states them, and gives them all one value:
 * the mark. */
#pragma once

#include <stdatomic.h>

#include "codec/codec.h"

typedef struct {
    bool is_chosen; /* by the user, which overrules the values that the file declares */
    bool has_value; /* else nothing at all is missing, whatever the file says */
    double value;
    bool expects_nan;    /* in a file where NaN is missing */
    bool alpha_may_hide; /* no option says what alpha means */
} HoleOptions;

/* An image of the frame's size, in which samples of `value` mark those of the frame as missing. */
typedef struct {
    Reader *reader;
    double value;
} HoleMask;

enum { MOST_HOLE_MASKS = 2 }; /* a mask, and the indices of a palette */

typedef struct {
    ImageFormat format; /* of the rows that holes_read gives */
    int64_t magnitude;  /* as in ImageInfo */
    bool is_marked;
    double mark;
    /* Every value of the file's type may be valid. So `format` has a wider type, and the mark lies
     * beyond them. */
    bool mark_is_spare;
    bool is_declared;  /* by the file or the user, so that the output should declare its mark too */
    bool hides_pixels; /* if one channel is missing, all are */
    bool alpha_hides;  /* where it is 0, as on a map */
    bool rewrites;     /* rows must come through holes_read */
    /* Most float files hold no NaN, and are filtered faster without a mark. If one turns up after all,
     * holes_read fails and sets `met_nan`. The caller then starts again, with `expects_nan`. */
    bool watches_nan;
    atomic_bool met_nan;

    Reader *reader;
    double *values;   /* for each channel, the one that it declares as missing; or NaN */
    double *colour;   /* for each channel, its value in a pixel that is missing as a whole; or NULL */
    double tolerance; /* the share by which a float may differ from a declared value */
    HoleMask masks[MOST_HOLE_MASKS];
    int mask_count; /* with any, rows must be read once and in order */
} Holes;

/* For the reader's current frame. Close it before the reader moves on, and even if this fails. */
bool holes_open(Holes *holes, Reader *reader, const HoleOptions *options, Error *error);
void holes_close(Holes *holes);

/* As reader_read. */
bool holes_read(Holes *holes, const Rows *rows, Error *error);
size_t holes_memory(const Holes *holes);
