# The socket layer.
SUITES += tests/net/sockets
tests_net_sockets_SOURCES = tests/net/addresses.c tests/net/links.c tests/net/loop.c \
	tests/net/streams.c tests/net/listening.h
SUITES += tests/net/congestion tests/net/service tests/net/candidates tests/net/topologies
tests_net_topologies_SOURCES = tests/net/firewalls.c tests/net/routes.c tests/net/topologies.c \
	tests/net/topologies.h tests/net/unreachable.c

SUITES += tests/net/tls
tests_net_tls_SOURCES = tests/net/crowds.c tests/net/handshakes.c tests/net/records.c \
	tests/net/users.c tests/net/listening.h tests/net/wire.h
tests_net_tls_LDADD = $(WITH_RUNTIME) $(OPENSSL_LIBS)
SUITES += tests/net/openssl
tests_net_openssl_SOURCES = tests/net/openssl.c tests/net/wire.h
