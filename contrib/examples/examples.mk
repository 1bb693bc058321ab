# The examples.
EXTRA_DIST += contrib/examples/mpi.c
