"""The target `c`: a model as C99 that runs by rows."""
