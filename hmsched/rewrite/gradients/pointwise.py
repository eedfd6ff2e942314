"""Gradients of activations and arithmetic. Where it can, a formula reads the output, which the next layer keeps too."""

from math import pi, sqrt

from hmsched.rewrite.gradients.site import Formula, Gradient, Site
from hmsched.rewrite.gradients.sums import summed_product, unbroadcast
from hmsched.rewrite.gradients.tape import Term

Bound = Term | float | None
_SELU_ALPHA, _SELU_GAMMA = 1.6732632423543772, 1.0507009873554805
_GELU_CUBIC = 0.044715


def _between(value: Term, low: Bound, high: Bound = None) -> Term:
    """A mask of a byte an element, which outlives the value if nothing else needs that."""
    with value.tape.early(value):
        pairs = (("Greater", low), ("Less", high))
        first, *rest = (value.op(kind, bound, dtype="bool") for kind, bound in pairs if bound is not None)
        return first.op("And", *rest, dtype="bool") if rest else first


def _masked(site: Site, low: Bound, high: Bound = None) -> Term:
    return site.dy if low is None and high is None else _between(site.y, low, high).op("Where", site.dy, 0.0)


def _alpha(site: Site, default: float) -> float:
    return float(site.attributes.get("alpha", default))


def _is_positive(site: Site, keeps_sign: bool) -> Term:
    return _between(site.y if keeps_sign else site.x, 0.0)


def _leaky_relu(site: Site) -> Term:
    alpha = _alpha(site, 0.01)
    return _is_positive(site, alpha >= 0).op("Where", site.dy, site.dy * alpha)


def _thresholded_relu(site: Site) -> Term:
    alpha = _alpha(site, 1)
    return _between(site.y if alpha >= 0 else site.x, alpha).op("Where", site.dy, 0.0)


def _elu(site: Site, alpha: float, gamma: float = 1) -> Term:
    return site.dy * _is_positive(site, alpha >= 0 and gamma > 0).op("Where", gamma, site.y + alpha * gamma)


def _selu(site: Site) -> Term:
    return _elu(site, _alpha(site, _SELU_ALPHA), site.attributes.get("gamma", _SELU_GAMMA))


def _prelu(site: Site) -> Term:
    x, slope = site.input(0), site.input(1)
    if site.index == 0:
        return _between(x, 0.0).op("Where", site.dy, site.dy * slope)
    return summed_product(_between(x, 0.0).op("Where", 0.0, site.dy), x, x.shape, slope)


def _hard_swish(site: Site) -> Term:
    inside, above = (site.x.op("Greater", bound, dtype="bool") for bound in (-3.0, 3.0))
    return site.dy * above.op("Where", 1.0, inside.op("Where", site.x * (1 / 3) + 0.5, 0.0))


def _swish(site: Site) -> Term:
    gate = (site.x * _alpha(site, 1)).op("Sigmoid")
    return site.dy * (gate + site.x * _alpha(site, 1) * gate * (1 - gate))


def _mish(site: Site) -> Term:
    gate = site.x.op("Softplus").op("Tanh")
    return site.dy * (site.x * site.x.op("Sigmoid") * (1 - gate * gate) + gate)


def _gelu(site: Site) -> Term:
    x = site.x
    if site.attributes.get("approximate") != "tanh":
        bell = (x * x * -0.5).op("Exp") * x * sqrt(2 / pi)
        return site.dy * (bell + (x * sqrt(0.5)).op("Erf") + 1) * 0.5
    gate = ((x * x * _GELU_CUBIC + 1) * x * sqrt(2 / pi)).op("Tanh")
    slope = (x * x * (3 * _GELU_CUBIC) + 1) * x * sqrt(2 / pi)
    return site.dy * (slope * (1 - gate) + 1) * (gate + 1) * 0.5


def _dropout(site: Site) -> Term:
    if not site.optional(2):
        return site.dy
    # In training mode the forward node's own mask is needed: another Dropout would draw another.
    tape, ratio = site.tape, site.optional(1)
    if not any(site.node.output[1:]):
        site.node.output[1:] = [tape.names.new(f"{site.y.name}_mask")]
    scale = site.dy / (1 - ratio.cast(site.dy.dtype) if ratio else 0.5)
    return Term(tape, site.node.output[1], "bool").op("Where", site.input(2).op("Where", scale, site.dy), 0.0)


def _broadcast(formula: Formula, inputs: int | None = None) -> Gradient:
    """The row of an operator that broadcasts, from its gradient at the output's shape."""
    return Gradient(lambda site: unbroadcast(formula(site), site.y.shape, site.x), inputs)


def _subtract(site: Site) -> Term:
    gradient = unbroadcast(site.dy, site.y.shape, site.x)
    return -gradient if site.index else gradient


def _divide(site: Site) -> Term:
    if site.index == 0:
        return unbroadcast(site.dy / site.input(1), site.y.shape, site.x)
    return -summed_product(site.dy, site.y, site.y.shape, site.x) / site.x


def _power(site: Site) -> Term:
    exponent = site.input(1).cast(site.x.dtype)
    return site.dy * site.x.op("Pow", exponent - 1) * exponent


def _extreme(site: Site) -> Term:
    """Of equal inputs, the first gets the gradient."""
    gradient = site.x.op("Equal", site.y, dtype="bool").op("Where", site.dy, 0.0)
    for earlier in range(site.index):
        gradient = site.input(earlier).op("Equal", site.y, dtype="bool").op("Where", 0.0, gradient)
    return gradient


def _where(site: Site) -> Term:
    return site.input(0).op("Where", *((site.dy, 0.0) if site.index == 1 else (0.0, site.dy)))


def _softmax(site: Site) -> Term:
    product = site.dy * site.y
    return product - site.y * product.sum([site.axis(-1)])


def _softsign(site: Site) -> Term:
    rest = 1 - site.y.op("Abs")
    return site.dy * rest * rest


_UNARY: dict[str, Formula] = {
    "Identity": lambda s: s.dy,
    "Cast CastLike": lambda s: s.dy.cast(s.x.dtype),
    "Dropout": _dropout,
    "Relu": lambda s: _masked(s, 0.0),
    "Clip": lambda s: _masked(s, s.optional(1), s.optional(2)),
    "HardSigmoid": lambda s: _masked(s, 0.0, 1.0) * _alpha(s, 0.2),
    "LeakyRelu": _leaky_relu,
    "ThresholdedRelu": _thresholded_relu,
    "Elu": lambda s: _elu(s, _alpha(s, 1)),
    "Selu": _selu,
    "Celu": lambda s: s.dy * _between(s.y, 0.0).op("Where", 1.0, s.y / _alpha(s, 1) + 1),
    "Sigmoid": lambda s: s.dy * s.y * (1 - s.y),
    "Tanh": lambda s: s.dy * (1 - s.y * s.y),
    "Softplus": lambda s: s.dy * (1 - (-s.y).op("Exp")),
    "Softsign": _softsign,
    "HardSwish": _hard_swish,
    "Swish": _swish,
    "Mish": _mish,
    "Gelu": _gelu,
    "Softmax": _softmax,
    "LogSoftmax": lambda s: s.dy - s.y.op("Exp") * s.dy.sum([s.axis(-1)]),
    "Neg": lambda s: -s.dy,
    "Abs": lambda s: s.dy * s.x.op("Sign"),
    "Exp": lambda s: s.dy * s.y,
    "Log": lambda s: s.dy / s.x,
    "Sqrt": lambda s: s.dy / s.y * 0.5,
    "Reciprocal": lambda s: -(s.dy * s.y * s.y),
    "Erf": lambda s: s.dy * (-(s.x * s.x)).op("Exp") * (2 / sqrt(pi)),
    "Sin": lambda s: s.dy * s.x.op("Cos"),
    "Cos": lambda s: -(s.dy * s.x.op("Sin")),
}
ROWS = {
    **{kinds: Gradient(formula) for kinds, formula in _UNARY.items()},
    "Add Sum": _broadcast(lambda s: s.dy),
    "Mean": _broadcast(lambda s: s.dy * (1 / len(s.node.input))),
    "Sub": Gradient(_subtract, 2),
    "Mul": Gradient(lambda s: summed_product(s.dy, s.input(1 - s.index), s.y.shape, s.x), 2),
    "Div": Gradient(_divide, 2),
    "Pow": _broadcast(_power, 1),
    "PRelu": Gradient(_prelu, 2),
    "Max Min": _broadcast(_extreme),
    "Where": _broadcast(_where),
    "Expand": _broadcast(lambda s: s.dy, 1),
}
