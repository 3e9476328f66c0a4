/* The host's side of a kernel that does both passes of each of a stage's terms over one tile. */
#pragma once

#include "launch/geometry.cuh"

/* Whether each convolution is a pass across and then a pass down, and each output lies over its source. */
inline bool has_plain_splits(const Stage &stage) {
    bool suits = !stage.ending.keep_alpha && stage.ending.source_x == 0 && stage.ending.source_y == 0;
    for (int i = 0; i < stage.convolution_count; i++) {
        const Convolution &convolution = stage.convolutions[i];
        suits = suits && convolution.has_split && !convolution.down_first &&
                !has_antisymmetric_pass(&convolution);
    }
    return suits;
}

/* A mask is not a term here, since it has the weights of the samples. */
inline int term_count(const Task &task) {
    return task.ending == END_SUM ? task.stage->ending.terms : 1;
}

/* Each term and each mask has a ring of its sums across. */
inline int ring_count(const Task &task) {
    return task.ending == END_PLAIN ? 1 : task.stage->convolution_count;
}

/* The geometry of a tile whose samples have the type `staged`. The terms of a sum share the stage's window.
 */
inline Geometry make_fused_geometry(const Task &task, SampleType staged) {
    Pass across = task.convolution->across, down = task.convolution->down;
    if (task.ending == END_SUM) {
        const Window &window = task.stage->window;
        across.width = window.width;
        across.left = window.left;
        down.height = window.height;
        down.top = window.top;
    }
    return make_geometry(task, across, down, staged);
}

/* Whether flipped samples raise every result of a pass across by one amount, which its rounding leaves whole.
 */
inline bool flips_evenly(const Pass &across) {
    return across.in.type != IMGCONV_I16 ||
           (across.sample_bound == FLIP && flipped_excess(across) % across.finish.divisor == 0);
}

inline const ImageFormat &output_of(const Task &task) {
    return task.is_whole_stage ? task.stage->out : task.pass->out;
}

/* One pass of one term, as it lies in that window. */
struct TermPass {
    const Pass &pass;
    int first_tap;
    int sign; /* of the term */

    TermPass(const Task &task, int term, bool is_down)
        : pass(is_down ? task.convolution[term].down : task.convolution[term].across), first_tap(0), sign(1) {
        if (task.ending == END_SUM) {
            const Window &window = task.stage->window;
            first_tap = (is_down ? window.top - pass.top : window.left - pass.left) / window.dilation;
            sign = task.stage->ending.gains[term] < 0 ? -1 : 1;
        }
    }
};

inline const char *name_of_ending(EndingKind ending) {
    return ending == END_CONVERT         ? " in linear light"
           : ending == END_AVERAGE       ? " and a mask"
           : ending == END_SUM           ? " and a sum"
           : ending == END_UNSHARP       ? " and unsharp"
           : ending == END_UNPREMULTIPLY ? " weighted by alpha"
                                         : "";
}
