# One suite for each kind of component, and for the collectives.

SUITES += tests/conformance/ec tests/conformance/mc
SUBJECT_FILES = tests/conformance/subject.c tests/conformance/subject.h
tests_conformance_mc_SOURCES = tests/conformance/mc.c $(SUBJECT_FILES)
tests_conformance_ec_SOURCES = \
	tests/conformance/ec.c \
	tests/conformance/ec_compressed.c \
	tests/conformance/reference.c \
	tests/conformance/reference.h \
	tests/conformance/trial.c \
	tests/conformance/trial.h \
	$(SUBJECT_FILES)
tests_conformance_ec_LDADD = $(WITH_RUNTIME) -lm

SUITES += tests/conformance/compression
tests_conformance_compression_SOURCES = tests/conformance/compression.c tests/conformance/reference.c
tests_conformance_compression_LDADD = $(WITH_RUNTIME) -lm

if HAVE_ZE
SUITES += tests/conformance/ze
tests_conformance_ze_SOURCES = tests/conformance/ze.c $(SUBJECT_FILES)
endif

if HAVE_OFI
SUITES += tests/conformance/ofi
tests_conformance_ofi_SOURCES = \
	tests/conformance/ofi.c \
	tests/conformance/ofi_alone.c \
	tests/conformance/ofi_alone.h \
	tests/conformance/ofi_rdma.c \
	tests/conformance/ofi_sockets.c \
	tests/conformance/tl_ends.c \
	tests/conformance/tl_ends.h
endif

SUITES += tests/conformance/launchers
check_PROGRAMS += tests/conformance/member
tests_conformance_member_LDADD = libtutti.la
SUITES += tests/conformance/collectives tests/conformance/user_ops
SUITES += tests/conformance/shared_memory
tests_conformance_shared_memory_SOURCES = \
	tests/conformance/shared_failures.c \
	tests/conformance/shared_forks.c \
	tests/conformance/shared_life.c \
	tests/conformance/shared_memory.c \
	tests/conformance/shared_memory.h \
	tests/conformance/shared_shortages.c \
	tests/conformance/shm_handshake.c
SUITES += tests/conformance/tl
tests_conformance_tl_SOURCES = \
	tests/conformance/tl.c \
	tests/conformance/tl_ends.c \
	tests/conformance/tl_ends.h \
	tests/conformance/tl_lending.c \
	tests/conformance/tl_shared.c \
	tests/conformance/tl_unreceived.c

SUITES += tests/conformance/network
tests_conformance_network_SOURCES = \
	tests/conformance/network.c \
	tests/conformance/network.h \
	tests/conformance/network_life.c \
	tests/conformance/network_rate.c \
	tests/conformance/network_sharing.c \
	tests/conformance/network_traffic.c
if HAVE_UCX
SUITES += tests/conformance/ucx
tests_conformance_ucx_SOURCES = \
	tests/conformance/tl_ends.c \
	tests/conformance/ucx.c \
	tests/conformance/ucx_addresses.c \
	tests/conformance/ucx_ends.h \
	tests/conformance/ucx_rdma.c
endif
check_PROGRAMS += tests/conformance/witness
tests_conformance_witness_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
tests_conformance_witness_LDADD = libtutti.la
SUITES += tests/conformance/hier
SUITES += tests/conformance/rdma
tests_conformance_rdma_SOURCES = \
	tests/conformance/rdma.c \
	tests/conformance/rdma_ports.c \
	tests/conformance/rdma_sysfs.c \
	tests/conformance/rdma_sysfs.h

tests_conformance_mc_SOURCES += tests/conformance/driver_failures.c tests/conformance/mc_devices.c
if HAVE_CUDA
SUITES += tests/conformance/cuda
tests_conformance_cuda_SOURCES = tests/conformance/cuda.c $(SUBJECT_FILES)
endif
tests_conformance_ec_SOURCES += tests/conformance/stand_ins.c
