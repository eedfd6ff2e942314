/* One row of an int8 depthwise convolution with one output for each channel.
 *
 * Weights: [block][down][across][8], for blocks of eight channels. The last block ends at the last channel, so it may
 * repeat some of the one before; a layer of fewer than eight HAS_REST. Taps in the padding are skipped. No scratch.
 * The factors are below a half. */
#include "dsp.c"
#include "requantise.c"
#include "window.c"

struct depthwise_s8 {
    struct window window;
    const int8_t *weights;
    struct scaling scaling;
    int32_t offset; /* minus the source's zero point */
};

/* The sums of the LANES channels that a core works on at once. */
#if defined(USE_HELIUM)
#define LANES 8
struct lanes {
    int32x4_t even, odd;
};
#else
#define LANES 4
struct lanes {
    int32_t sums[4];
};
#endif

/* `count` is LANES, unless the layer has fewer channels. */
INLINE struct lanes add_tap(struct lanes lanes, const int8_t *in, const int8_t *weights, int32_t offset, int32_t count)
{
#if defined(USE_HELIUM)
    const int16x8_t loaded = count == LANES ? vldrbq_s16(in) : vldrbq_z_s16(in, vctp16q((uint32_t)count));
    const int16x8_t values = vaddq_n_s16(loaded, (int16_t)offset), factors = vldrbq_s16(weights);
    lanes.even = vaddq_s32(lanes.even, vmullbq_int_s16(values, factors));
    lanes.odd = vaddq_s32(lanes.odd, vmulltq_int_s16(values, factors));
    IN_ORDER();
#else
#if defined(USE_DSP)
    if (count == LANES) {
        const int32_t offsets = (int32_t)((uint16_t)offset * 0x10001u), word = load_word(in);
        const int32_t factors = load_word(weights);
        const int32_t even = __sxtab16(offsets, word), even_factors = __sxtb16(factors);
        lanes.sums[0] = __smlabb(even, even_factors, lanes.sums[0]);
        lanes.sums[2] = __smlatt(even, even_factors, lanes.sums[2]);
        const int32_t odd = odd_bytes_plus(offsets, word), odd_factors = odd_bytes(factors);
        lanes.sums[1] = __smlabb(odd, odd_factors, lanes.sums[1]);
        lanes.sums[3] = __smlatt(odd, odd_factors, lanes.sums[3]);
        IN_ORDER();
        return lanes;
    }
#endif
    for (int32_t i = 0; i < count; i++) {
        lanes.sums[i] = biased((in[i] + offset) * weights[i], lanes.sums[i]);
    }
#endif
    return lanes;
}

/* Makes `count` channels from `channel` on, of the whole row. `rows` and `weights` are those of `height` rows of taps. */
INLINE void depthwise_lanes(const struct depthwise_s8 *layer, int8_t *out, const int8_t *const *rows, int32_t height,
                            const int8_t *weights, int32_t channel, int32_t count, int32_t width, int style)
{
    const struct window window = layer->window;
    const struct range range = layer->scaling.range;
    const int32_t offset = layer->offset, channels = window.in_channels, step = window.dilation * channels;
    const int32_t last_left = window.in_width - 1 - (width - 1) * window.dilation;
    const int32_t *bias = layer->scaling.bias + channel;
    const uint32_t *multipliers = layer->scaling.multipliers + channel * layer->scaling.step;
    const int8_t *shifts = layer->scaling.shifts + channel * layer->scaling.step;
#if defined(USE_HELIUM)
    const uint32x4_t evens = vidupq_n_u32(0, 2);
    const struct lanes start = {vldrwq_gather_shifted_offset_s32(bias, evens),
                                vldrwq_gather_shifted_offset_s32(bias + 1, evens)};
    const int16x8_t all_shifts = vldrbq_s16(shifts);
    const struct factors even = factors_of(vldrwq_gather_shifted_offset_u32(multipliers, evens), vmovlbq_s16(all_shifts));
    const struct factors odd =
        factors_of(vldrwq_gather_shifted_offset_u32(multipliers + 1, evens), vmovltq_s16(all_shifts));
#endif

    for (int32_t x = 0; x < window.out_width; x++) {
        const int32_t left = x * window.stride - window.before, at = left * channels + channel;
        int8_t *to = out + x * channels + channel;
#if defined(USE_HELIUM)
        struct lanes lanes = start;
#else
        struct lanes lanes = {{bias[0], bias[1], bias[2], bias[3]}};
#endif
        if (left >= 0 && left <= last_left) {
            for (int32_t down = 0; down < height; down++) {
                const int8_t *in = rows[down] + at;
                UNROLL
                for (int32_t tap = 0; tap < width; tap++) {
                    lanes = add_tap(lanes, in + tap * step, weights + 8 * (down * width + tap), offset, count);
                }
            }
        } else {
            const struct span taps = taps_inside(&window, left);
            for (int32_t tap = taps.first; tap < taps.end; tap++) {
                for (int32_t down = 0; down < height; down++) {
                    const int8_t *in = rows[down] + (at + tap * step);
                    lanes = add_tap(lanes, in, weights + 8 * (down * width + tap), offset, count);
                }
            }
        }
#if defined(USE_HELIUM)
        const int32x4_t first = times_factors(lanes.even, even, style);
        int16x8_t values = vqmovnbq_s32(vreinterpretq_s16_s32(first), first);
        values = vqaddq_n_s16(vqmovntq_s32(values, times_factors(lanes.odd, odd, style)), (int16_t)range.zero_point);
        if (style & CLAMPS) {
            values = vminq_s16(vmaxq_s16(values, vdupq_n_s16((int16_t)range.low)), vdupq_n_s16((int16_t)range.high));
        } else {
            values = vshrq_n_s16(vqshlq_n_s16(values, 8), 8);
        }
        if (count == LANES) {
            vstrbq_s16(to, values);
        } else {
            vstrbq_p_s16(to, values, vctp16q((uint32_t)count));
        }
#else
        UNROLL
        for (int32_t i = 0; i < count; i++) {
            to[i] = requantise(lanes.sums[i], multipliers[i], shifts[i], range, style);
        }
#endif
    }
}

/* `width`, the window's, and `style` should be constants. */
INLINE void depthwise_s8(const struct depthwise_s8 *layer, int8_t *out, const int8_t *const *rows, int32_t width,
                         int style)
{
    const int32_t channels = layer->window.in_channels, block_bytes = 8 * width * layer->window.height;
    const int8_t *weights = layer->weights;
    int32_t height = layer->window.height;

    for (; height > 0 && !rows[0]; height--, rows++) {
        weights += 8 * width;
    }
    while (height > 0 && !rows[height - 1]) {
        height--;
    }
    for (int32_t next = 0; next < channels; next += 8, weights += block_bytes) {
        const int32_t first = style & HAS_REST ? 0 : least(next, channels - 8);
        for (int32_t lane = 0; lane < (style & HAS_REST ? channels : 8); lane += LANES) {
            const int32_t count = style & HAS_REST ? least(LANES, channels - lane) : LANES;
            depthwise_lanes(layer, out, rows, height, weights + lane, first + lane, count, width, style);
        }
    }
}
