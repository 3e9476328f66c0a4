/* For kernels that take a stage of several separable convolutions over one tile. */
#pragma once

#include "parts/launch.cuh"

/* What such a kernel makes of its sums. An AVERAGE has a second convolution, of the mask. */
enum Ending {
    ENDS_PLAINLY,
    ENDS_IN_UNSHARP,
    ENDS_IN_SUM,
    ENDS_IN_AVERAGE,
    ENDS_IN_UNPREMULTIPLY,
    ENDS_IN_ENCODING
};

constexpr Scope scope_of(Ending ending) {
    return ending == ENDS_PLAINLY ? BOTH_PASSES : WHOLE_STAGE;
}

inline bool has_plain_splits(const Stage &stage) {
    bool suits = !stage.after.keep_alpha && stage.after.source_x == 0 && stage.after.source_y == 0;
    for (int i = 0; i < stage.convolution_count; i++) {
        const Convolution &convolution = stage.convolutions[i];
        suits = suits && convolution.has_split && !convolution.down_first &&
                !has_antisymmetric_pass(&convolution);
    }
    return suits;
}

/* The tile is laid out for the stage's window, within which a narrower term starts at `first_tap`. */
inline Geometry make_stage_geometry(const Stage &stage, Pass down) {
    Pass across = stage.convolutions->across;
    across.width = stage.window.width;
    across.left = stage.window.left;
    down.height = stage.window.height;
    down.top = stage.window.top;
    return make_geometry(across, down);
}

inline int first_tap(const Stage &stage, const Convolution &convolution, bool down) {
    return (down ? stage.window.top - convolution.down.top : stage.window.left - convolution.across.left) /
           stage.window.dilation;
}

inline int sign_of_term(const Pointwise &step, int term) {
    return (term ? step.second_gain : step.gain) < 0 ? -1 : 1;
}

/* For divide_narrow, of a step that is in_whole_numbers. */
inline Finisher make_shifting_finisher(const Pointwise &step) {
    Finisher finisher = {};
    finisher.exact = step.finish;
    finisher.factor = 1;
    finisher.addend = step.finish.offset;
    finisher.shift = __builtin_ctzll(step.finish.divisor);
    finisher.high = (int)step.finish.high;
    return finisher;
}

inline const char *name_of_ending(Ending ending) {
    static const char *const names[] = {
        "", " and unsharp", " and a sum", " and a mask", " weighted by alpha", " in linear light"};
    return names[ending];
}
