"""The builds of TFLite Micro whose kernels read and write in different orders."""

from enum import Enum, auto


class Kernels(Enum):
    REFERENCE = auto()
    DSP = auto()  # CMSIS-NN on a core without Helium
    MVE = auto()  # CMSIS-NN with Helium


KERNEL_SETS = {"tflm": Kernels.REFERENCE, "tflm-cmsis-dsp": Kernels.DSP, "tflm-cmsis-mve": Kernels.MVE}

MVE_PIXELS = 4  # that Helium's matrix product computes at a time
MVE_CHANNELS = 124  # that Helium's depthwise kernel takes in one sweep: CMSIS-NN's CH_IN_BLOCK_MVE
