"""How much a model may ask of the reader. All are far above real use; docs/models.md lists them."""

FILE_BYTES = 2**31 - 1  # protobuf's own limit
NODES = 1_000_000  # bodies and inlined functions included
NESTING = 24  # bodies inside bodies, and functions calling functions
REVISITED_NODES = 200_000  # nodes walked again to follow loop states that change shape
FOLLOWED_NODES = 50_000  # trips times nodes, of a loop whose growing state is followed trip by trip
RANK = 64
TENSOR_BYTES = 2**60
SEQUENCE_PARTS = 100_000
CONSTANT_ELEMENTS = 2**20  # of one constant that is evaluated because a shape needs it
EVALUATED_ELEMENTS = 2**25  # of all such constants together
