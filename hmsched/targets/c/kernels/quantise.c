/* From a real value, in units of the scale, to the integer that stands for it. A NaN gives the lowest. */
#include "common.c"

/* TFLite rounds halves away from zero, and ONNX `to_even`. */
INLINE int32_t quantise(float value, int32_t zero_point, int32_t low, int32_t high, int to_even)
{
    if (!(value > (float)(low - zero_point))) {
        return low;
    }
    if (value >= (float)(high - zero_point)) {
        return high;
    }
    const int32_t whole = (int32_t)value, away = value < 0 ? -1 : 1;
    const float rest = (value - (float)whole) * (float)away;
    const int stays = rest < 0.5f || (to_even && rest <= 0.5f && whole % 2 == 0);
    return zero_point + (stays ? whole : whole + away);
}
