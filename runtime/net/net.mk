libruntime_la_SOURCES += \
	runtime/net/address.c \
	runtime/net/address.h \
	runtime/net/exit_status.c \
	runtime/net/exit_status.h \
	runtime/net/frame.h \
	runtime/net/handshake.c \
	runtime/net/handshake.h \
	runtime/net/link.c \
	runtime/net/link.h \
	runtime/net/listener.c \
	runtime/net/listener.h \
	runtime/net/loop.c \
	runtime/net/loop.h \
	runtime/net/service.c \
	runtime/net/service.h \
	runtime/net/socket.c \
	runtime/net/socket.h \
	runtime/net/stream.c \
	runtime/net/stream.h
