/* An int8 NHWC average pool. The first argument picks a planted bug; 0 is the sound kernel. */
#include <stdlib.h>

#include "vectors.h"

enum {
    SOUND, CODE_ZERO_PADDING, OVERHANG_COUNTED, FULL_KERNEL, C_DIVISION, UNSIGNED_READ,
    BOUNDS_TEST, TAIL_CHANNELS, EDGE_PADDING, END_PADDING, NO_OUTPUT_ZERO_POINT, DIVIDES_EACH,
    LAST_WINDOW_KEPT, READS_PAST_END, CHANNELS_FIRST, NARROW_CLAMP, Q31, WRITES_PAST_END,
    WRITES_BEFORE_START
};
static int bug;

static int limit(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

static int output_size(const qpool_layer *l, int a) {
    int room = l->input_size[a] + l->pad_before[a] + l->pad_after[a]
               - l->dilation[a] * (l->kernel_size[a] - 1) - 1;
    if (!l->ceil_mode) return room / l->stride[a] + 1;
    int last = (room + l->stride[a] - 1) / l->stride[a];
    int outside = last * l->stride[a] - l->pad_before[a] >= l->input_size[a];
    return last + 1 - (outside && bug != LAST_WINDOW_KEPT);
}

static long divide(const qpool_layer *l, long sum, int n) {
    double ratio = (double)l->scale / l->out_scale;
    if (bug == C_DIVISION && ratio == 1) return (sum + n / 2) / n;
    if (bug == Q31) return (long)((sum * llround(ratio / n * 2147483648.0) + (1LL << 30)) >> 31);
    return lrint(sum * (double)l->scale / (n * (double)l->out_scale));
}

static int one_output(const qpool_layer *l, const qpool_value *in, int c, int oy, int ox) {
    int height = l->input_size[0], width = l->input_size[1], n = 0, taps = 0, terms[1024];
    for (int ky = 0; ky < l->kernel_size[0]; ky++) {
        for (int kx = 0; kx < l->kernel_size[1]; kx++) {
            int y = oy * l->stride[0] - l->pad_before[0] + ky * l->dilation[0];
            int x = ox * l->stride[1] - l->pad_before[1] + kx * l->dilation[1];
            if (y >= height + l->pad_after[0] || x >= width + l->pad_after[1]) {
                n += bug == OVERHANG_COUNTED && l->count_include_pad;
                continue;
            }
            if (bug == EDGE_PADDING) y = limit(y, 0, height - 1), x = limit(x, 0, width - 1);
            int first = bug == BOUNDS_TEST, end = width + (bug == READS_PAST_END);
            if (y >= 0 && y < height && x >= first && x < end) {
                int at = bug == CHANNELS_FIRST ? (c * height + y) * width + x
                                               : (y * width + x) * l->channels + c;
                terms[taps++] = (bug == UNSIGNED_READ ? (uint8_t)in[at] : in[at]) - l->zero_point;
                n++;
            } else if (l->count_include_pad) {
                terms[taps++] = bug == CODE_ZERO_PADDING ? -l->zero_point : 0;
                n += !(bug == END_PADDING && (y >= height || x >= width));
            }
        }
    }
    if (bug == FULL_KERNEL) n = l->kernel_size[0] * l->kernel_size[1];
    if (l->divisor_override) n = l->divisor_override;
    long sum = 0;
    for (int i = 0; i < taps; i++) sum += bug == DIVIDES_EACH ? terms[i] / n : terms[i];
    long code = n ? divide(l, n < 0 && bug != DIVIDES_EACH ? -sum : sum, bug == DIVIDES_EACH ? 1 : abs(n)) : 0;
    if (bug != NO_OUTPUT_ZERO_POINT) code += l->out_zero_point;
    return limit((int)code, bug == NARROW_CLAMP ? -127 : -128, 127);
}

static int kernel(qpool_layer *l, const qpool_value *in, qpool_value *out) {
    int rows = l->output_size[0] = output_size(l, 0), columns = l->output_size[1] = output_size(l, 1);
    int channels = bug == TAIL_CHANNELS ? l->channels / 4 * 4 : l->channels;
    for (int b = 0; b < l->batch; b++) {
        const qpool_value *image = in + b * l->input_size[0] * l->input_size[1] * l->channels;
        for (int at = 0; at < rows * columns; at++) {
            for (int c = 0; c < channels; c++) {
                int code = one_output(l, image, c, at / columns, at % columns);
                out[(b * rows * columns + at) * l->channels + c] = (qpool_value)code;
            }
        }
    }
    if (bug == WRITES_PAST_END) out[l->batch * rows * columns * l->channels] = 0;
    if (bug == WRITES_BEFORE_START && l->channels > 8) out[-1] = out[0];
    return QPOOL_DONE;
}

int main(int count, char **arguments) {
    bug = count > 1 ? atoi(arguments[1]) : SOUND;
    qpool_run(kernel);
    return 0;
}
