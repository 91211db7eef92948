/* Test vectors for a pooling kernel, and a harness that runs them. This is C99.
 * qpool-viz options: $options
 *
 *     #include "vectors.h"
 *
 *     static int my_kernel(qpool_layer *layer, const qpool_value *input, qpool_value *output) {
 *         if (layer->ceil_mode) return QPOOL_SKIPPED;
 *         ...
 *         return QPOOL_DONE;
 *     }
 *
 *     int main(void) { qpool_run(my_kernel); return 0; }
 *
 * Save what it prints, and run `qpool-viz check vectors.h results.txt`.
 * To print in another way, define QPOOL_PRINTF before you include this file.
 */
#ifndef QPOOL_VECTORS_H
#define QPOOL_VECTORS_H

#include <math.h> /* only for NAN */
#include <stdint.h>

#ifndef QPOOL_PRINTF
#include <stdio.h>
#define QPOOL_PRINTF printf
#endif

#define QPOOL_RANK $rank /* the number of spatial axes */
#define QPOOL_LAYOUT "$layout" /* the order of the axes in the input and the output */
#define QPOOL_CASES ((int)(sizeof qpool_cases / sizeof qpool_cases[0]))

enum { QPOOL_DONE, QPOOL_SKIPPED };

typedef $type qpool_value;

/* An adaptive pool has only sizes and quantization. Floats have scale 1 and zero point 0. */
typedef struct {
    int batch, channels;
    int input_size[QPOOL_RANK];
    int output_size[QPOOL_RANK]; /* a kernel that works this out itself should overwrite it */
    int kernel_size[QPOOL_RANK], stride[QPOOL_RANK], dilation[QPOOL_RANK];
    int pad_before[QPOOL_RANK], pad_after[QPOOL_RANK];
    int ceil_mode, count_include_pad;
    int divisor_override; /* 0 if there is none */
    float scale;
    int zero_point;
    float out_scale;
    int out_zero_point;
} qpool_layer;

typedef int (*qpool_kernel)(qpool_layer *layer, const qpool_value *input, qpool_value *output);

typedef struct {
    const char *id;
    long input_start, output_start; /* in qpool_inputs and qpool_outputs */
    qpool_layer layer;
} qpool_case;

static const qpool_value qpool_inputs[] = {
$inputs
};

static const qpool_value qpool_outputs[] = {
$outputs
};

static const qpool_case qpool_cases[] = {
$cases
};

/* The expected output, for a test that compares on the device. qpool_run does not need it. */
static inline const qpool_value *qpool_expected(int index) {
    return qpool_outputs + qpool_cases[index].output_start;
}

/* Run every case and print one line for each. The buffers have spare room and start as zeros,
 * so a kernel that reads too far or skips an output does the same on every run. The room around
 * the output holds a guard value, which shows a write outside it. */
static inline void qpool_run(qpool_kernel kernel) {
    enum { BEFORE = 64 };
    static qpool_value input[$input_room], guarded[BEFORE + $output_room];
    qpool_value *const output = guarded + BEFORE;
    QPOOL_PRINTF("qpool-viz vectors $checksum\n");
    for (int index = 0; index < QPOOL_CASES; index++) {
        const qpool_case *test = &qpool_cases[index];
        const qpool_value guard = (qpool_value)(85 + index % 16);
        qpool_layer layer = test->layer;
        long count = (long)layer.batch * layer.channels, expected = count;
        for (int axis = 0; axis < QPOOL_RANK; axis++) {
            count *= layer.input_size[axis];
            expected *= layer.output_size[axis];
        }
        for (long i = 0; i < $input_room; i++) input[i] = 0;
        for (long i = 0; i < count; i++) input[i] = qpool_inputs[test->input_start + i];
        for (long i = -BEFORE; i < $output_room; i++) output[i] = guard;
        for (long i = 0; i < expected; i++) output[i] = 0;
        if (kernel(&layer, input, output) == QPOOL_SKIPPED) {
            QPOOL_PRINTF("%s skipped\n", test->id);
            continue;
        }
        const int shape[] = {$shape};
        count = 1;
        for (int axis = 0; axis < $axes; axis++) count *= shape[axis] > 0 ? shape[axis] : 0;
        long at = -BEFORE;
        for (; at < $output_room; at++) {
            const int is_inside = at >= 0 && (at < count || at < expected);
            if (!is_inside && output[at] != guard) break;
        }
        if (at < $output_room) {
            QPOOL_PRINTF("%s wrote outside its output, at index %d\n", test->id, (int)at);
            continue;
        }
        QPOOL_PRINTF("%s", test->id);
        for (int axis = 0; axis < $axes; axis++) {
            QPOOL_PRINTF("%c%d", axis ? 'x' : ' ', shape[axis] > 0 ? shape[axis] : 0);
        }
        QPOOL_PRINTF(" [");
        for (long i = 0; i < count && i < $output_room; i++) {
            QPOOL_PRINTF("%s$format", i ? ", " : "", ($printed)output[i]);
        }
        QPOOL_PRINTF("]\n");
    }
}

#endif
