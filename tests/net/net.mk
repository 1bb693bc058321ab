# The socket layer.
SUITES += tests/net/sockets
tests_net_sockets_SOURCES = tests/net/addresses.c tests/net/links.c tests/net/loop.c \
	tests/net/streams.c tests/net/listening.h
SUITES += tests/net/service
