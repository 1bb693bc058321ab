libruntime_la_SOURCES += \
	runtime/net/address.c \
	runtime/net/address.h \
	runtime/net/ip/candidates.c \
	runtime/net/ip/candidates.h \
	runtime/net/ip/congestion.c \
	runtime/net/ip/congestion.h \
	runtime/net/ip/dial.c \
	runtime/net/ip/dial.h \
	runtime/net/endpoint/accepting.c \
	runtime/net/endpoint/attempt.c \
	runtime/net/endpoint/connector.c \
	runtime/net/endpoint/connector.h \
	runtime/net/endpoint/endpoint.c \
	runtime/net/endpoint/endpoint.h \
	runtime/net/endpoint/flow.c \
	runtime/net/exit_status.c \
	runtime/net/exit_status.h \
	runtime/net/frame.h \
	runtime/net/handshake.c \
	runtime/net/handshake.h \
	runtime/net/ip/interfaces.c \
	runtime/net/ip/interfaces.h \
	runtime/net/link.c \
	runtime/net/link.h \
	runtime/net/listener.c \
	runtime/net/listener.h \
	runtime/net/loop.c \
	runtime/net/loop.h \
	runtime/net/ip/ports.c \
	runtime/net/ip/ports.h \
	runtime/net/service.c \
	runtime/net/service.h \
	runtime/net/socket.c \
	runtime/net/socket.h \
	runtime/net/stream.c \
	runtime/net/stream.h \
	runtime/net/tls/library.c \
	runtime/net/tls/library.h \
	runtime/net/tls/module.h \
	runtime/net/tls/session.c \
	runtime/net/tls/session.h

# It has no run path, so that the program's own applies: conda's Python must get conda's OpenSSL.
module_LTLIBRARIES += modules/openssl.la
modules_openssl_la_CPPFLAGS = $(PUBLIC_CPPFLAGS) -I$(srcdir)/runtime $(OPENSSL_CFLAGS)
modules_openssl_la_LDFLAGS = -module -avoid-version -shared -shrext .so.0 \
	-export-symbols-regex '^tutti_tls_module$$'
modules_openssl_la_LIBADD = $(OPENSSL_LIBS)
modules_openssl_la_SOURCES = \
	runtime/net/tls/openssl.c \
	runtime/net/tls/records.c \
	runtime/net/tls/records.h
