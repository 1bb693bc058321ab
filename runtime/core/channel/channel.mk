libruntime_la_SOURCES += \
	runtime/core/channel/closing.c \
	runtime/core/channel/devices.c \
	runtime/core/channel/keeper.c \
	runtime/core/channel/listener.c \
	runtime/core/channel/network.c \
	runtime/core/channel/network.h \
	runtime/core/channel/protocol.c \
	runtime/core/channel/refusal.c \
	runtime/core/channel/traffic.c \
	runtime/core/channel/trunk.c
