# Running out of descriptors and of memory.
SUITES += tests/limits/naming
