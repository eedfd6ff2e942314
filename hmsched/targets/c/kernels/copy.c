/* Copies of a few bytes, for which a call of memcpy would cost more than the copy. */
#include "common.c"

INLINE void copy_bytes(int8_t *to, const int8_t *from, int32_t count)
{
#if defined(USE_HELIUM)
    for (; count >= 16; count -= 16, to += 16, from += 16) {
        vstrbq_s8(to, vldrbq_s8(from));
    }
    if (count > 0) {
        const mve_pred16_t lanes = vctp8q((uint32_t)count);
        vstrbq_p_s8(to, vldrbq_z_s8(from, lanes), lanes);
    }
#else
    for (; count >= 8; count -= 8, to += 8, from += 8) {
        memcpy(to, from, 4);
        memcpy(to + 4, from + 4, 4);
    }
    if (count & 4) {
        memcpy(to, from, 4);
    }
    if (count & 2) {
        memcpy(to + (count & 4), from + (count & 4), 2);
    }
    if (count & 1) {
        to[count - 1] = from[count - 1];
    }
#endif
}

/* Copies `count` bytes from each of `pixels` places to as many others. */
INLINE void copy_pixels(void *out, int32_t out_step, const void *in, int32_t in_step, int32_t count, int32_t pixels)
{
    for (int32_t x = 0; x < pixels; x++) {
        copy_bytes((int8_t *)out + x * out_step, (const int8_t *)in + x * in_step, count);
    }
}
