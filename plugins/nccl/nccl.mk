# The NCCL plugin. NCCL may dlclose it while its threads, and Tutti's, still run.
lib_LTLIBRARIES += libnccl-net-tutti.la
libnccl_net_tutti_la_LIBADD = libtutti.la
libnccl_net_tutti_la_LDFLAGS = -module -avoid-version -shared -Wl,-z,nodelete \
	-export-symbols-regex '^nccl(Coll)?NetPlugin_v[0-9]+$$' -Wl,-rpath,'$$ORIGIN'
libnccl_net_tutti_la_SOURCES = \
	plugins/nccl/abi.h \
	plugins/nccl/collnet.c \
	plugins/nccl/comm.h \
	plugins/nccl/messages.c \
	plugins/nccl/net.c \
	plugins/nccl/plugin.c \
	plugins/nccl/plugin.h \
	plugins/nccl/versions.c \
	plugins/nccl/window.c
