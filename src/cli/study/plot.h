/* Line plots as SVG, with a logarithmic vertical axis. */
#pragma once

#include "core/error.h"

enum { PLOT_MOST_POINTS = 32, PLOT_MOST_SERIES = 24 };

typedef enum { LINE_MEASURED, LINE_DASHED, LINE_DOTTED } LineStyle;

typedef struct {
    double x, y;
    double low, high; /* the ends of a whisker, or 0 */
} Point;

typedef struct {
    const char *name;
    int colour; /* a small number, which also picks the marker */
    LineStyle style;
    int count;
    Point points[PLOT_MOST_POINTS];
} Series;

typedef struct {
    char title[160], subtitle[400];
    const char *x_label, *y_label;
    bool x_is_linear; /* else logarithmic. The ticks stand at the points */
    int count;
    Series series[PLOT_MOST_SERIES];
} Plot;

/* The caller keeps within PLOT_MOST_SERIES. A series without points is not drawn. */
Series *plot_add_series(Plot *plot, const char *name, int colour, LineStyle style);

/* Keeps the points in order of x. One whose y has no logarithm is dropped. */
void series_add(Series *series, Point point);

bool plot_save(const Plot *plot, const char *path, Error *error);
