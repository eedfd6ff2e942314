/* int8 pixels times a matrix: a 1x1 convolution, a dense layer, and the core of other convolutions.
 *
 * Weights: for each four channels, `blocks` of [4][16] and then [4][tail]. Up to three channels that are left follow
 * as plain rows. The depth, 16 * blocks + tail, is a multiple of 4. The array ends with 16 spare bytes.
 * The source's zero point is folded into the bias. No scratch. The factors are below a half. */
#include "dot_s8.c"
#include "requantise.c"

struct matmul {
    const int8_t *weights;
    struct scaling scaling;
    int32_t depth;
    int32_t channels; /* that one call makes */
    int32_t in_step, out_step; /* from one pixel to the next */
};

struct sums {
    int32_t a, b, c, d;
};

/* Adds the products of `count` values, at most 16, with four rows of `count` weights. */
INLINE struct sums add_block(struct sums sums, const int8_t *in, const int8_t *weights, int32_t count)
{
#if defined(USE_HELIUM)
    /* Lanes past `count` are zero, so the weights that they meet do not matter. */
    const int8x16_t values = count == 16 ? vldrbq_s8(in) : vldrbq_z_s8(in, vctp8q((uint32_t)count));
    sums.a = vmladavaq_s8(sums.a, values, vldrbq_s8(weights));
    sums.b = vmladavaq_s8(sums.b, values, vldrbq_s8(weights + count));
    sums.c = vmladavaq_s8(sums.c, values, vldrbq_s8(weights + 2 * count));
    sums.d = vmladavaq_s8(sums.d, values, vldrbq_s8(weights + 3 * count));
#elif defined(USE_DSP)
    UNROLL
    for (int32_t i = 0; i < count; i += 4) {
        const int32_t word = load_word(in + i), even = __sxtb16(word), odd = odd_bytes(word);
        sums.a = add_products(sums.a, even, odd, load_word(weights + i));
        sums.b = add_products(sums.b, even, odd, load_word(weights + count + i));
        IN_ORDER();
        sums.c = add_products(sums.c, even, odd, load_word(weights + 2 * count + i));
        sums.d = add_products(sums.d, even, odd, load_word(weights + 3 * count + i));
        IN_ORDER();
    }
#else
    for (int32_t i = 0; i < count; i++) {
        sums.a += in[i] * weights[i];
        sums.b += in[i] * weights[count + i];
        sums.c += in[i] * weights[2 * count + i];
        sums.d += in[i] * weights[3 * count + i];
    }
#endif
    return sums;
}

INLINE struct sums add_pixel(struct sums sums, const int8_t *in, const int8_t *weights, int32_t blocks, int32_t tail)
{
    for (; blocks > 0; blocks--, in += 16, weights += 64) {
        sums = add_block(sums, in, weights, 16);
    }
    return tail ? add_block(sums, in, weights, tail) : sums;
}

/* Makes the channels from `first` on, of `pixels` pixels. `blocks`, `tail` and `style` should be constants. */
INLINE void matmul_s8(const struct matmul *layer, int8_t *out, const int8_t *in, int32_t pixels, int32_t first,
                      int32_t blocks, int32_t tail, int style)
{
    const struct scaling scaling = layer->scaling;
    const int32_t depth = 16 * blocks + tail, in_step = layer->in_step, out_step = layer->out_step;
    const int32_t end = first + layer->channels;
    const int8_t *weights = layer->weights + first * depth;
    int32_t channel = first;

    for (; channel + 4 <= end; channel += 4, weights += 4 * depth) {
        const int32_t *bias = scaling.bias + channel;
        const uint32_t *multipliers = scaling.multipliers + channel * scaling.step;
        const int8_t *shifts = scaling.shifts + channel * scaling.step;
#if defined(USE_HELIUM)
        const int32x4_t biases = vldrwq_s32(bias);
        const struct factors factors = factors_of(vldrwq_u32(multipliers), vldrbq_s32(shifts));
#endif
        for (int32_t x = 0; x < pixels; x++) {
            int8_t *to = out + x * out_step + channel;
#if defined(USE_DSP)
            const struct sums start = {bias[0], bias[1], bias[2], bias[3]};
#else
            const struct sums start = {0, 0, 0, 0};
#endif
            struct sums sums = add_pixel(start, in + x * in_step, weights, blocks, tail);
#if defined(USE_HELIUM)
            const int32x4_t lanes = {sums.a, sums.b, sums.c, sums.d};
            vstrbq_s32(to, stored_lanes(times_factors(vaddq_s32(lanes, biases), factors, style), scaling.range, style));
#else
#if !defined(USE_DSP)
            sums.a = biased(sums.a, bias[0]);
            sums.b = biased(sums.b, bias[1]);
            sums.c = biased(sums.c, bias[2]);
            sums.d = biased(sums.d, bias[3]);
#endif
            to[0] = requantise(sums.a, multipliers[0], shifts[0], scaling.range, style);
            to[1] = requantise(sums.b, multipliers[1], shifts[1], scaling.range, style);
            to[2] = requantise(sums.c, multipliers[2], shifts[2], scaling.range, style);
            to[3] = requantise(sums.d, multipliers[3], shifts[3], scaling.range, style);
#endif
        }
    }
    for (; (style & HAS_REST) && channel < end; channel++, weights += depth) {
        const int32_t at = channel * scaling.step;
        for (int32_t x = 0; x < pixels; x++) {
            const int32_t sum = biased(dot_s8(in + x * in_step, weights, depth), scaling.bias[channel]);
            out[x * out_step + channel] =
                requantise(sum, scaling.multipliers[at], scaling.shifts[at], scaling.range, style);
        }
    }
}
