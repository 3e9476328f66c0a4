/* A kernel as its file gave it, and the kernel files that are compiled in. */
#pragma once

/* The most weights along a side of a kernel, in a kernel that is one row or column, and in depth. */
enum { MAX_KERNEL_SIDE = 1023, MAX_KERNEL_LINE = 2 * 4096 + 1, MAX_KERNEL_DEPTH = 255 };

typedef struct {
    int width, height;
    int outputs, inputs; /* of a bank; both 0 for a plain kernel */
    double *weights; /* [outputs][inputs] or [depth], then [height][width]; finite; the caller frees them */
    double divisor, bias;   /* from a libvips or SExtractor header, else 1 and 0 */
    int anchor_x, anchor_y; /* from an ImageMagick prefix, else -1 */
    int depth;              /* of a kernel of three axes; else 0 */
} KernelData;

typedef struct {
    const char *name, *text;
} BuiltinKernel;

const BuiltinKernel *builtin_kernel_at(int index); /* NULL past the last */

/* Takes "sharpen" or "sharpen.txt"; NULL if there is none. */
const BuiltinKernel *builtin_kernel_named(const char *name);
