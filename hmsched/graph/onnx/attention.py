"""Shape rules for ONNX Runtime's attention operators, with their caches of keys and values."""

from hmsched.errors import Error
from hmsched.graph.onnx.rules import agreed
from hmsched.graph.onnx.types import Operator, Type
from hmsched.graph.ranges import Dim, between, either, high, maximum


def _per_head(width: Dim, heads: int) -> Dim:
    if heads < 1 or (isinstance(width, int) and width % heads):
        raise Error(f"its width of {width} does not divide into {heads} heads")
    return width // heads


def projecting(op: Operator, past: int, dtype: str) -> list[Type]:
    """Attention and QAttention, which project their own queries, keys and values; `past` is the cache's input."""
    batch, tokens, _ = op.shape()
    _, key_width, value_width = op.attributes.get("qkv_hidden_sizes") or [_per_head(op.shape(1)[1], 3)] * 3
    heads = op.attributes["num_heads"]
    cached = op.shape(past)[3] if op.has(past) else 0
    # Only the GPU kernels write the present into the past's buffer; the CPU kernel appends regardless.
    total = either(cached, cached + tokens) if op.attributes.get("past_present_share_buffer") else cached + tokens
    present = (2, batch, heads, total, _per_head(key_width, heads))
    return [Type(dtype, (batch, tokens, value_width)), Type(dtype, present)]


def multi_head(op: Operator, past: int, in_place: bool) -> list[Type]:
    """MultiHeadAttention in any of its layouts; `in_place` says that the cache has a fixed capacity."""
    query, heads = op.shape(), op.attributes["num_heads"]
    batch, tokens = query[:2]
    if op.has(1):
        key, value = op.shape(1), op.shape(2 if op.has(2) else 1)
        new = key[2 if len(key) == 4 else 1]
        key_size, value_size = (_per_head(dims[2], heads) if len(dims) == 3 else dims[-1] for dims in (key, value))
    else:
        new = tokens
        key_size = value_size = query[4] if len(query) == 5 else _per_head(query[2], 3 * heads)
    total = attended = new + (op.shape(past)[2] if op.has(past) else 0)
    if in_place and op.has(past):
        total = op.shape(past)[2]
        attended = between(0, high(total))
    return [
        Type(op.dtype(), (batch, tokens, heads * value_size)),
        Type(op.dtype(), (batch, heads, total, key_size)),
        Type(op.dtype(), (batch, heads, total, value_size)),
        Type(op.dtype(), (batch, heads, tokens, attended)),
    ]


def grouped_query(op: Operator) -> list[Type]:
    """The cache's length is the value of total_sequence_length, unless the past's buffer is already longer."""
    batch, tokens, width = op.shape()
    heads, cache_heads = op.attributes["num_heads"], op.attributes["kv_num_heads"]
    size = _per_head(width, heads if op.has(1) else heads + 2 * cache_heads)
    (total,) = op.dims(6)

    def present(past: int) -> Type:
        _, stored_heads, cached, stored_size = op.shape(past) if op.has(past) else (batch, cache_heads, 0, size)
        agreed(stored_heads, cache_heads, "cache's heads and its kv_num_heads")
        length = cached if op.attributes.get("sliding_window_cache") else maximum(cached, total)
        return Type(op.dtype(past if op.has(past) else 0), (batch, cache_heads, length, stored_size))

    scores = Type(op.dtype(), (batch, heads, tokens, maximum(0, total)))
    return [Type(op.dtype(), (batch, tokens, heads * size)), present(3), present(4), scores]
