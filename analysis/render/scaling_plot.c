/* `scaling` as one SVG: a chart each for the speedup, the efficiencies and what stops scaling. */
#include "analysis/render/scaling_words.h"
#include "analysis/support/printing.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum {
    WIDTH = 820,
    LEFT = 80,
    CHART_WIDTH = 460,
    CHART_HEIGHT = 200,
    CHART_PITCH = 290,
    LINE_HEIGHT = 18,
    LABEL_CHARACTERS = 32,
    LEAST_TICK_PITCH = 36,
    MOST_SERIES = 7,
    MOST_CHARTS = 4
};

/* Okabe and Ito's, which colour-blind readers can tell apart. */
static const char *const colours[MOST_SERIES] = {"#000000", "#0072b2", "#d55e00", "#009e73",
                                                 "#cc79a7", "#e69f00", "#56b4e9"};

struct series {
    struct rs_phrase label;
    double *values; /* by run; perhaps NAN */
    bool is_ideal;
};

struct chart {
    struct rs_phrase title;
    bool is_logarithmic, is_time;
    struct series series[MOST_SERIES];
    size_t count;
    double top, low, high, step; /* the last three are logarithms where the axis is */
};

static double *add_series(const struct rs_scaling *scaling, struct chart *chart,
                          struct rs_phrase label) {
    chart->series[chart->count] =
        (struct series){label, .values = RS_NEW(double, scaling->runs.count)};
    return chart->series[chart->count++].values;
}

static void fill_speedup(const struct rs_scaling *scaling, struct chart *chart) {
    chart->title = rs_phrase(scaling->is_weak ? "Scaled speedup" : "Speedup");
    chart->is_logarithmic = true;
    double *ideal = add_series(scaling, chart, rs_phrase("ideal")),
           *measured = add_series(scaling, chart, rs_phrase("measured"));
    chart->series[0].is_ideal = true;
    RS_VECTOR_EACH (run, &scaling->runs) {
        *ideal++ = run->ideal_speedup;
        *measured++ = run->speedup;
    }
}

static void fill_efficiencies(const struct rs_scaling *scaling, enum rs_scaling_side side,
                              struct chart *chart) {
    chart->title =
        rs_phrase("Efficiency of the %s (1 is ideal)", side == RS_GPU_SIDE ? "GPUs" : "ranks");
    for (const struct rs_scaling_row *row = rs_scaling_rows;
         row < rs_scaling_rows + RS_SCALING_ROWS; row++) {
        if (row->side != side || (row->depth && !row->is_factor) ||
            !rs_scaling_has_row(scaling, row))
            continue;
        double *values = add_series(scaling, chart, rs_phrase("%s", row->label));
        RS_VECTOR_EACH (run, &scaling->runs)
            *values++ = rs_scaling_value(row, run);
    }
}

static void fill_parts(const struct rs_scaling *scaling, struct chart *chart) {
    chart->title = rs_phrase("What stops scaling (mean time per %s%s)", rs_scaling_unit(scaling),
                             scaling->is_per_step ? " and step" : "");
    chart->is_time = true;
    RS_VECTOR_EACH (part, &scaling->parts) {
        if (part->behind_from < 0 || chart->count == MOST_SERIES)
            continue;
        double *values = add_series(scaling, chart, rs_phrase_scaling_part(part, LABEL_CHARACTERS));
        RS_VECTOR_EACH (run, &scaling->runs)
            *values++ = rs_scaling_part_ns(part, run);
    }
}

static double on_axis(const struct chart *chart, double value) {
    return chart->is_logarithmic ? log2(value) : value;
}

static void choose_axis(const struct rs_scaling *scaling, struct chart *chart) {
    const double ticks = 6, slack = 1e-3;
    double low = 0, high = 1;
    for (const struct series *each = chart->series; each < chart->series + chart->count; each++) {
        for (size_t i = 0; i < scaling->runs.count; i++) {
            low = fmin(low, on_axis(chart, each->values[i]));
            high = fmax(high, on_axis(chart, each->values[i]));
        }
    }
    double rough = (high - low) / ticks, power = pow(10, floor(log10(rough)));
    chart->step = chart->is_logarithmic ? ceil(rough)
                                        : power * (rough <= 2 * power   ? 2
                                                   : rough <= 5 * power ? 5
                                                                        : 10);
    chart->low = chart->step * floor(low / chart->step + slack);
    chart->high = chart->step * ceil(high / chart->step - slack);
}

static double x_of(const struct rs_scaling *scaling, const struct rs_scaling_run *run) {
    return LEFT +
           CHART_WIDTH * log(run->ideal_speedup) / log(RS_LAST(&scaling->runs)->ideal_speedup);
}

static double y_of(const struct chart *chart, double place) {
    return chart->top + CHART_HEIGHT * (chart->high - place) / (chart->high - chart->low);
}

/* The text has no control characters. XML also forbids U+FFFE and U+FFFF. */
static void print_text(double x, double y, const char *attributes, const char *text, FILE *out) {
    char *valid = rs_non_null(rs_text_utf8(text));
    fprintf(out, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    for (const char *at = valid; *at; at++) {
        if (!strncmp(at, "\xef\xbf\xbe", 3) || !strncmp(at, "\xef\xbf\xbf", 3))
            at += 2;
        else
            fprintf(out, strchr("<>&", *at) ? "&#%d;" : "%c", *at);
    }
    fputs("</text>\n", out);
    free(valid);
}

static void print_axes(const struct rs_scaling *scaling, const struct chart *chart, FILE *out) {
    double bottom = chart->top + CHART_HEIGHT, free_x = 0;
    for (long i = 0; i <= lround((chart->high - chart->low) / chart->step); i++) {
        double place = chart->low + (double)i * chart->step, y = y_of(chart, place);
        fprintf(out, "<path d='M%d %.1fh%d' stroke='#ddd'/>\n", LEFT, y, CHART_WIDTH);
        print_text(LEFT - 10, y + 4, "text-anchor='end'",
                   chart->is_time
                       ? RS_TIME_TEXT(place)
                       : rs_phrase("%g", chart->is_logarithmic ? exp2(place) : place).text,
                   out);
    }
    RS_VECTOR_EACH (run, &scaling->runs) {
        double x = x_of(scaling, run);
        fprintf(out, "<path d='M%.1f %.1fV%.1f' stroke='#ddd'/>\n", x, chart->top, bottom + 4);
        if (x < free_x)
            continue;
        print_text(x, bottom + LINE_HEIGHT, "text-anchor='middle'",
                   rs_phrase("%d", (int)run->size).text, out);
        free_x = x + LEAST_TICK_PITCH;
    }
    print_text(LEFT + CHART_WIDTH / 2.0, bottom + 2 * LINE_HEIGHT, "text-anchor='middle'",
               rs_phrase("%ss", rs_scaling_unit(scaling)).text, out);
}

static void print_series(const struct rs_scaling *scaling, const struct chart *chart, size_t number,
                         FILE *out) {
    const struct series *series = &chart->series[number];
    double legend_x = LEFT + CHART_WIDTH + 20, legend_y = chart->top + LINE_HEIGHT * (double)number;
    fprintf(out,
            "<g>\n<g stroke='%s' fill='none' %s>\n<path d='M%.1f %.1fh20'/>\n<polyline points='",
            colours[number], series->is_ideal ? "stroke-dasharray='4'" : "stroke-width='2'",
            legend_x, legend_y);
    const double *value = series->values;
    for (size_t i = 0; i < scaling->runs.count; i++)
        if (!isnan(value[i]))
            fprintf(out, "%.1f,%.1f ", x_of(scaling, &scaling->runs.items[i]),
                    y_of(chart, on_axis(chart, value[i])));
    fputs("'/>\n</g>\n", out);
    for (size_t i = 0; i < scaling->runs.count && !series->is_ideal; i++)
        if (!isnan(value[i]))
            fprintf(out,
                    "<circle cx='%.1f' cy='%.1f' r='3.5' fill='%s'><title>%s</title></circle>\n",
                    x_of(scaling, &scaling->runs.items[i]), y_of(chart, on_axis(chart, value[i])),
                    colours[number],
                    chart->is_time ? RS_TIME_TEXT(value[i]) : rs_phrase("%.2f", value[i]).text);
    print_text(legend_x + 26, legend_y + 4, "", series->label.text, out);
    fputs("</g>\n", out);
}

static void print_chart(const struct rs_scaling *scaling, struct chart *chart, FILE *out) {
    choose_axis(scaling, chart);
    print_text(LEFT, chart->top - LINE_HEIGHT, "font-weight='bold'", chart->title.text, out);
    print_axes(scaling, chart, out);
    for (size_t i = 0; i < chart->count; i++) {
        print_series(scaling, chart, i, out);
        free(chart->series[i].values);
    }
}

/* A picture is passed on without the text, so it carries the warnings. The caller frees them. */
static char *wrap_warnings(const struct rs_scaling *scaling, int *lines) {
    struct rs_printing printing;
    FILE *out = rs_printing_begin(&printing);
    rs_scaling_print_warnings(scaling, out);
    char *text = rs_printing_end(&printing);
    for (const char *at = text; *at; at++)
        *lines += *at == '\n';
    return text;
}

void rs_scaling_print_plot(const struct rs_scaling *scaling, FILE *out) {
    struct chart charts[MOST_CHARTS] = {0};
    fill_speedup(scaling, &charts[0]);
    fill_efficiencies(scaling, RS_HOST_SIDE, &charts[1]);
    fill_efficiencies(scaling, RS_GPU_SIDE, &charts[2]);
    fill_parts(scaling, &charts[3]);
    int lines = 0, y = 2 * LINE_HEIGHT, height = 3 * LINE_HEIGHT;
    char *warnings = wrap_warnings(scaling, &lines), *rest = NULL;
    height += lines * LINE_HEIGHT;
    for (struct chart *chart = charts; chart < charts + MOST_CHARTS; chart++) {
        chart->top = height + 2 * LINE_HEIGHT;
        height += chart->count ? CHART_PITCH : 0;
    }
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n",
            WIDTH, height, WIDTH, height);
    print_text(LEFT, y, "font-size='18'", rs_phrase_scaling_title(scaling).text, out);
    for (char *line = strtok_r(warnings, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        print_text(LEFT, y += LINE_HEIGHT, "fill='#a33'", line, out);
    free(warnings);
    for (struct chart *chart = charts; chart < charts + MOST_CHARTS; chart++)
        if (chart->count)
            print_chart(scaling, chart, out);
    fputs("</svg>\n", out);
}
