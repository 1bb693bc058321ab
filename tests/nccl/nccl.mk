# The NCCL plugin, which a host of our own loads and drives as NCCL does.
NCCL_HOST = tests/nccl/host.c tests/nccl/host.h tests/nccl/version8.c
SUITES += tests/nccl/net tests/nccl/collnet
tests_nccl_net_SOURCES = tests/nccl/net.c tests/nccl/net_costs.c tests/nccl/net_faults.c \
	tests/nccl/net_groups.c $(NCCL_HOST)
tests_nccl_collnet_SOURCES = tests/nccl/collnet.c $(NCCL_HOST)

check_LTLIBRARIES += tests/nccl/reaching/reaching.la
tests_nccl_reaching_reaching_la_LDFLAGS = $(MOCK_FLAGS)
tests_nccl_reaching_reaching_la_LIBADD = libtutti.la

# A benchmark, which no suite runs; its source has the commands.
check_PROGRAMS += tests/nccl/bandwidth
tests_nccl_bandwidth_LDADD = libtutti.la
