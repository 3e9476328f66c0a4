#include "filter/depth.h"

#include "filter/assembly.h"

DepthChange depth_change(const ImageFormat *from, const ImageFormat *to, const double *mark) {
    const double white = from->maxval ? from->maxval : to->maxval ? to->maxval : 1;
    DepthChange change = {from->type, to->type, white, .new_white = to->maxval ? to->maxval : white};
    finish_set_range(&change.range, to);
    if (mark) {
        const double scaled = white == change.new_white ? *mark : *mark * change.new_white / white;
        change.missing = missing_between(*mark, sample_is_float(to->type) ? scaled : floor(scaled + 0.5), to);
    }
    return change;
}
