# The examples.
EXTRA_DIST += contrib/examples/mpi.c
noinst_PROGRAMS += contrib/examples/hello
contrib_examples_hello_LDADD = libtutti.la
EXTRA_DIST += contrib/examples/mc_locked.c contrib/examples/two_way_ring.c
noinst_PROGRAMS += contrib/examples/survive
contrib_examples_survive_LDADD = libtutti.la
EXTRA_DIST += contrib/examples/ddp.py contrib/examples/epoch.py
