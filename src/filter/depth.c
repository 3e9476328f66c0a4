#include "filter/depth.h"

#include "filter/assembly.h"

DepthChange depth_change(const ImageFormat *from, const ImageFormat *to) {
    const double white = from->maxval ? from->maxval : to->maxval ? to->maxval : 1;
    DepthChange change = {from->type, to->type, white, .new_white = to->maxval ? to->maxval : white};
    finish_set_range(&change.range, to);
    return change;
}
