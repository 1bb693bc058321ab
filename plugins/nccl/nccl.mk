# The NCCL plugin. NCCL may dlclose it while its threads, and Tutti's, still run.
lib_LTLIBRARIES += libnccl-net-tutti.la
libnccl_net_tutti_la_LIBADD = libtutti.la
libnccl_net_tutti_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,nodelete \
	-export-symbols-regex '^nccl(Coll)?NetPlugin_v[0-9]+$$' -Wl,-rpath,'$$ORIGIN'
libnccl_net_tutti_la_SOURCES = \
	plugins/nccl/abi.h \
	plugins/nccl/collnet.c \
	plugins/nccl/net.c \
	plugins/nccl/plugin.c \
	plugins/nccl/plugin.h \
	plugins/nccl/versions.c \
	plugins/nccl/window.c

# The check of real NCCL, which opens NCCL and the driver only when it runs.
EXTRA_DIST += contrib/gpu-check-nccl
noinst_PROGRAMS += contrib/gpu-check-nccl-ranks
contrib_gpu_check_nccl_ranks_SOURCES = contrib/gpu-check-nccl-ranks.c
contrib_gpu_check_nccl_ranks_LDADD = libtutti.la
