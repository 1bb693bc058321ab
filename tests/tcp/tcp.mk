# What is tl/tcp's own.
SUITES += tests/tcp/tcp
tests_tcp_tcp_SOURCES = \
	tests/conformance/tl_ending.c \
	tests/conformance/tl_ends.c \
	tests/tcp/connections.c \
	tests/tcp/group.c \
	tests/tcp/group.h \
	tests/tcp/strangers.c \
	tests/tcp/stripes.c \
	tests/tcp/waking.c
