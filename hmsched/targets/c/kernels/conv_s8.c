/* One row of an int8 convolution: gathers a few windows into scratch, and multiplies them by the weights.
 *
 * Scratch: `patches` windows of `matmul.depth` bytes. Padding is gathered as the source's zero point. */
#include "copy.c"
#include "matmul_s8.c"
#include "window.c"

struct conv_s8 {
    struct window window;
    struct matmul matmul;
    void (*multiply)(const struct matmul *, int8_t *out, const int8_t *in, int32_t pixels, int32_t first);
    int32_t groups, patches, zero_point;
};

/* Gathers one row of one window, tap by tap. `row` starts at the group's first channel. */
KERNEL void gather_taps(const struct conv_s8 *layer, int8_t *patch, const int8_t *row, int32_t left, int32_t channels)
{
    const struct window window = layer->window;
    for (int32_t tap = 0; tap < window.width; tap++, patch += channels, left += window.dilation) {
        if (row && left >= 0 && left < window.in_width) {
            copy_bytes(patch, row + left * window.in_channels, channels);
        } else {
            memset(patch, layer->zero_point, (size_t)channels);
        }
    }
}

/* `run` is the bytes of a row of the window if they lie side by side in the source, else 0. It should be a constant. */
INLINE void conv_s8(const struct conv_s8 *layer, int8_t *out, const int8_t *const *rows, int8_t *scratch, int32_t run)
{
    const struct window *window = &layer->window;
    const int32_t depth = layer->matmul.depth, stride = window->stride, step = stride * window->in_channels;
    const int32_t groups = run ? 1 : layer->groups, channels = window->in_channels / groups;
    const int32_t last_left = window->in_width - window->width;

    for (int32_t x = 0; x < window->out_width; x += layer->patches) {
        const int32_t pixels = least(layer->patches, window->out_width - x), left = x * stride - window->before;
        /* The windows from `inner` up to `outer` reach no padding at the sides. */
        const int32_t inner = run ? clamp((stride - 1 - left) / stride, 0, pixels) : pixels;
        const int32_t outer = clamp((last_left - left + stride) / stride, inner, pixels);

        for (int32_t group = 0; group < groups; group++) {
            for (int32_t down = 0; down < window->height; down++) {
                const int8_t *row = rows[down] ? rows[down] + group * channels : NULL;
                int8_t *patch = scratch + down * window->width * channels;
                int32_t i = 0;
                if (row && inner < outer) {
                    for (; i < inner; i++) {
                        gather_taps(layer, patch + i * depth, row, left + i * stride, channels);
                    }
                    copy_pixels(patch + i * depth, depth, row + (left + i * stride) * channels, step, run, outer - i);
                    i = outer;
                }
                for (; i < pixels; i++) {
                    gather_taps(layer, patch + i * depth, row, left + i * stride, channels);
                }
            }
            layer->multiply(&layer->matmul, out + x * window->out_channels, scratch, pixels,
                            group * layer->matmul.channels);
        }
    }
}
