/* libimgconv: exact, fast image convolution. The library never prints and never exits. */
#ifndef IMGCONV_H
#define IMGCONV_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define IMGCONV_VERSION "2.0.0"
#define IMGCONV_API __attribute__((visibility("default")))

/* The values are also the exit statuses of the command. */
typedef enum {
    IMGCONV_OK = 0,
    IMGCONV_FAILED = 1,     /* an image or kernel could not be read, filtered or written */
    IMGCONV_BAD_CALL = 2,   /* a wrong option or argument */
    IMGCONV_UNAVAILABLE = 3 /* the back end cannot run here and "no-fallback" is set */
} imgconv_status;

typedef struct {
    imgconv_status status;
    char message[1020]; /* one line that names the file and the cause */
} imgconv_error;

typedef enum {
    IMGCONV_U8,
    IMGCONV_U16,
    IMGCONV_I32,
    IMGCONV_I64,
    IMGCONV_F32,
    IMGCONV_F64,
    IMGCONV_I16,
    IMGCONV_F16, /* float16 of IEEE 754 */
    IMGCONV_BF16 /* bfloat16 */
} imgconv_type;

/* Interleaved samples in the machine's byte order. */
typedef struct {
    void *pixels;
    size_t stride; /* bytes from one row to the next; 0 for rows without padding */
    int width, height, channels;
    imgconv_type type;
    /* The value of white in a U8 or U16 picture, to which results are clamped; 1 for a float picture. 0 makes
     * the image a matrix, whose results are neither clamped nor rounded. */
    int maxval;
    int has_alpha; /* the last channel is opacity, not premultiplied */
    int on_device; /* `pixels` is CUDA device memory, and all work that writes it has finished */
} imgconv_image;

/* What ran. With several frames, times and the checksum are totals and the rest describes the last. */
typedef struct {
    int width, height, channels; /* of the result */
    imgconv_type type;
    int frames, threads;
    int verified; /* with "verify": 1 if the reference agreed, -1 if not */
    struct {
        double read, gpu_init, upload, filter, download, write, total;
        double filter_p25, filter_p75; /* with "repeat": the quartiles around the median in `filter` */
    } ms;
    char backend[16], device[128], algorithm[256], border[64];
    char checksum[352]; /* with "checksum": the sum of all samples, in decimal */
    char stand_in[96];  /* slower codecs that took the place of missing ones: "stb for libjpeg" */
    double verify_ms;   /* with "verify": running the reference and comparing */
    double repeats_ms;  /* with "repeat": the warm-up, and all runs but the median */
    char reserved[144];
} imgconv_report;

/* Filters and options. Once they are set, any number of threads may run the job at once. */
typedef struct imgconv_job imgconv_job;

/* Receives one line, without its newline. */
typedef void imgconv_text_function(void *context, const char *line);

/* Warnings and hints go to `on_note`, which may be NULL, each text once. Returns NULL if memory is short. */
IMGCONV_API imgconv_job *imgconv_new(imgconv_text_function *on_note, void *context);
IMGCONV_API void imgconv_free(imgconv_job *job);

/* Adds a filter, modifier or option by its long command-line name, in command-line order: ("blur", "2"),
 * ("border", "wrap"), ("normalize", NULL). Here and below, `error` and `report` may be NULL. */
IMGCONV_API imgconv_status imgconv_set(imgconv_job *job, const char *name, const char *value,
                                       imgconv_error *error);

/* Adds a kernel, as ("kernel", ...) does, and copies its weights. `shape` has 1 to 4 `axes`: a row's width;
 * height and width; depth, height and width; or a bank's outputs, inputs, height and width. The last varies
 * fastest. */
IMGCONV_API imgconv_status imgconv_set_kernel(imgconv_job *job, const double *weights, int axes,
                                              const int *shape, imgconv_error *error);

/* Reads the kernels and checks the options now, which the first run does otherwise. */
IMGCONV_API imgconv_status imgconv_prepare(imgconv_job *job, imgconv_error *error);

/* How far from a pixel its result may look, up or down and to either side: the overlap that tiles need. */
IMGCONV_API imgconv_status imgconv_halo(imgconv_job *job, int *rows, int *columns, imgconv_error *error);

/* The same in depth, and how many planes fewer the result has under the border "valid". If `halo` is not 0,
 * the job filters volumes: those of files, and the images of a plan, which are then its planes. */
IMGCONV_API imgconv_status imgconv_depth(imgconv_job *job, int *halo, int *dropped, imgconv_error *error);

/* "-" is standard input or output. A NULL `output` writes nothing. */
IMGCONV_API imgconv_status imgconv_filter_file(imgconv_job *job, const char *input, const char *output,
                                               imgconv_report *report, imgconv_error *error);

/* Fills `out`, all but its pixels, with what filtering `in` gives. */
IMGCONV_API imgconv_status imgconv_result_shape(imgconv_job *job, const imgconv_image *in, imgconv_image *out,
                                                imgconv_error *error);

/* `out` has the size and type that imgconv_result_shape gives, and does not overlap `in`. */
IMGCONV_API imgconv_status imgconv_filter_buffer(imgconv_job *job, const imgconv_image *in,
                                                 const imgconv_image *out, imgconv_report *report,
                                                 imgconv_error *error);

/* Bytes from a sample to the one in the next image, row, pixel and channel. In an input they may be 0, and
 * anywhere they may be negative. */
typedef struct {
    ptrdiff_t image, row, pixel, channel;
} imgconv_steps;

/* A job made ready for a batch of images of one shape. Any number of threads may run it. */
typedef struct imgconv_plan imgconv_plan;

/* Plans for `count` images like `image`, whose `pixels` are not used. Steps that are NULL mean interleaved
 * images, one after the other, the inputs with the stride of `image`. The job cannot be changed while it has
 * plans, but it may be freed before them. */
IMGCONV_API imgconv_status imgconv_plan_new(imgconv_job *job, const imgconv_image *image, int count,
                                            const imgconv_steps *in, const imgconv_steps *out,
                                            imgconv_plan **plan, imgconv_error *error);

/* Plans the adjoint (the transpose) of what imgconv_plan_new would plan, which turns the gradient of a result
 * into that of its image. The plan reads arrays like the results, with the steps `in`, and writes arrays like
 * `image`, with the steps `out`. Samples must be floats, and filters linear; a bias is left out. */
IMGCONV_API imgconv_status imgconv_plan_new_adjoint(imgconv_job *job, const imgconv_image *image, int count,
                                                    const imgconv_steps *in, const imgconv_steps *out,
                                                    imgconv_plan **plan, imgconv_error *error);

/* `in` and `out` point at the first samples. With `on_device` the work is only queued, on `stream`, a
 * cudaStream_t that may be capturing a graph. On the host, `stream` is NULL and the call returns when done.
 */
IMGCONV_API imgconv_status imgconv_plan_run(imgconv_plan *plan, const void *in, void *out, void *stream,
                                            imgconv_error *error);

/* As imgconv_plan_run, but each of the plan's `count` images has its own sigma; a volume has just one. The
 * job is one filter with one sigma, which is the largest that `sigmas` may hold unless the filter has a
 * radius. The sigmas lie in host memory, and are read before the call returns. */
IMGCONV_API imgconv_status imgconv_plan_run_sigmas(imgconv_plan *plan, const double *sigmas, int count,
                                                   const void *in, void *out, void *stream,
                                                   imgconv_error *error);

/* Does not wait. Work that is queued, and graphs that captured the plan, stay valid. */
IMGCONV_API void imgconv_plan_free(imgconv_plan *plan);

#ifdef __cplusplus
}
#endif
#endif
