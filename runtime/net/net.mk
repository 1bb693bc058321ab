libruntime_la_SOURCES += \
	runtime/net/address.c \
	runtime/net/address.h \
	runtime/net/exit_status.c \
	runtime/net/exit_status.h \
	runtime/net/listener.c \
	runtime/net/listener.h \
	runtime/net/socket.c \
	runtime/net/socket.h
