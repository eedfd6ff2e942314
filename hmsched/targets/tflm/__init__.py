"""TFLite Micro: its kernels, its arena, the planned file and the real interpreter."""
