libruntime_la_SOURCES += \
	runtime/channel/channel.c \
	runtime/channel/channel.h \
	runtime/channel/closing.c \
	runtime/channel/closing.h \
	runtime/channel/connect.c \
	runtime/channel/connection.c \
	runtime/channel/connection.h \
	runtime/channel/devices.c \
	runtime/channel/devices.h \
	runtime/channel/listener.c \
	runtime/channel/listener.h \
	runtime/channel/network.c \
	runtime/channel/network.h \
	runtime/channel/progress.c \
	runtime/channel/progress.h \
	runtime/channel/protocol.c \
	runtime/channel/protocol.h \
	runtime/channel/region.c \
	runtime/channel/region.h \
	runtime/channel/reject.c \
	runtime/channel/reject.h \
	runtime/channel/tagged.c \
	runtime/channel/tagged.h \
	runtime/channel/ticket.c \
	runtime/channel/ticket.h
