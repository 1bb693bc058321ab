libruntime_la_SOURCES += \
	runtime/channel/closing.c \
	runtime/channel/devices.c \
	runtime/channel/keeper.c \
	runtime/channel/listener.c \
	runtime/channel/network.c \
	runtime/channel/network.h \
	runtime/channel/protocol.c \
	runtime/channel/refusal.c \
	runtime/channel/traffic.c \
	runtime/channel/trunk.c
