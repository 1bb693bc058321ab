libruntime_la_SOURCES += \
	runtime/channel/channel.c \
	runtime/channel/closing.c \
	runtime/channel/connection.c \
	runtime/channel/devices.c \
	runtime/channel/listener.c \
	runtime/channel/network.c \
	runtime/channel/network.h \
	runtime/channel/progress.c \
	runtime/channel/protocol.c \
	runtime/channel/reject.c
