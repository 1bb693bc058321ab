libruntime_la_SOURCES += \
	runtime/engine/background.c \
	runtime/engine/background.h \
	runtime/engine/engine.c \
	runtime/engine/engine.h \
	runtime/engine/engine_list.c \
	runtime/engine/engine_list.h \
	runtime/engine/failure.c \
	runtime/engine/failure.h \
	runtime/engine/life.c \
	runtime/engine/lock.c \
	runtime/engine/p2p/bodies.c \
	runtime/engine/p2p/inbound.h \
	runtime/engine/p2p/messages.c \
	runtime/engine/p2p/messages.h \
	runtime/engine/p2p/protocol.h \
	runtime/engine/p2p/receives.c \
	runtime/engine/p2p/sends.c \
	runtime/engine/prepared.h \
	runtime/engine/request.h \
	runtime/engine/sleepers.c \
	runtime/engine/sleepers.h \
	runtime/engine/team_info.h \
	runtime/engine/timeouts.c \
	runtime/engine/timeouts.h \
	runtime/engine/wait.c \
	runtime/engine/wait.h
