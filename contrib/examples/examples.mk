# The examples.
EXTRA_DIST += contrib/examples/mpi.c
noinst_PROGRAMS += contrib/examples/hello
contrib_examples_hello_LDADD = libtutti.la
EXTRA_DIST += contrib/examples/mc_locked.c contrib/examples/two_way_ring.c
noinst_PROGRAMS += contrib/examples/survive
contrib_examples_survive_LDADD = libtutti.la
EXTRA_DIST += contrib/examples/ddp.py contrib/examples/elastic.py contrib/examples/epoch.py
EXTRA_DIST += contrib/examples/kubernetes.yaml contrib/examples/slurm.sbatch

# It links the stand-in by its file and so gets no path to it: it runs on the driver that it finds.
if HAVE_CUDA
check_PROGRAMS += contrib/examples/from_nccl
contrib_examples_from_nccl_CPPFLAGS = $(PUBLIC_CPPFLAGS) $(CUDA_CFLAGS)
contrib_examples_from_nccl_LDADD = libtutti.la tests/mocks/cuda/.libs/libcuda.so
contrib_examples_from_nccl_DEPENDENCIES = libtutti.la tests/mocks/cuda/libcuda.la
endif
