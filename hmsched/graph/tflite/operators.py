"""What the reader needs to know of TFLite's operators."""

DOMAIN = "tflite"

_WINDOW = ("Padding", "StrideH", "StrideW")
_DILATED = (*_WINDOW, "DilationHFactor", "DilationWFactor")
_POOL = ("Pool2DOptions", (*_WINDOW, "FilterHeight", "FilterWidth"))

# The schema's table of options and the fields that become attributes, under names such as `stride_h`.
OPTIONS = {
    "AVERAGE_POOL_2D": _POOL,
    "CALL_ONCE": ("CallOnceOptions", ("InitSubgraphIndex",)),
    "CONV_2D": ("Conv2DOptions", _DILATED),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", _DILATED),
    "GATHER": ("GatherOptions", ("Axis", "BatchDims")),
    "IF": ("IfOptions", ("ThenSubgraphIndex", "ElseSubgraphIndex")),
    "L2_POOL_2D": _POOL,
    "MAX_POOL_2D": _POOL,
    "SVDF": ("SVDFOptions", ("Rank",)),
    "TRANSPOSE_CONV": ("TransposeConvOptions", _WINDOW),
    "VAR_HANDLE": ("VarHandleOptions", ("SharedName",)),
    "WHILE": ("WhileOptions", ("CondSubgraphIndex", "BodySubgraphIndex")),
}
SAME = 0  # the value of `padding` that keeps the size

DETECTION = "TFLite_Detection_PostProcess"
WITH_CUSTOM_OPTIONS = frozenset((DETECTION, "SignalRfft"))

# Those that TFLite Micro has a kernel for. Any other may ask for scratch, and may have side effects.
_KNOWN = f"""
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_ARGS
    BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV
    DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED
    GATHER GATHER_ND GREATER GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL NEG
    NOT_EQUAL PACK PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX REDUCE_MIN RELU RELU6 RESHAPE
    RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE
    TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE ZEROS_LIKE
    BasicClassifier CIRCULAR_BUFFER TFLM_DECODE {DETECTION}
    SignalDelay SignalEnergy SignalFftAutoScale SignalFilterBank SignalFilterBankLog SignalFilterBankSquareRoot
    SignalFilterBankSpectralSubtraction SignalFramer SignalIrfft SignalOverlapAdd SignalPCAN SignalRfft SignalStacker
    SignalWindow"""
KNOWN = frozenset(_KNOWN.split())

# These leave part of an output as they found it, such as the places of boxes that were not detected.
PARTIAL_WRITERS = frozenset((DETECTION, "SignalFramer", "SignalStacker"))

# The first step of a body stands for its caller's kernel, which copies the arguments in. So they can die early.
ARGUMENTS = "(arguments)"
