# Running out of descriptors and of memory.
