libruntime_la_SOURCES += \
	runtime/engine/arrival.h \
	runtime/engine/background.c \
	runtime/engine/background.h \
	runtime/engine/engine.c \
	runtime/engine/engine.h \
	runtime/engine/fetches.c \
	runtime/engine/life.c \
	runtime/engine/lock.c \
	runtime/engine/messages.c \
	runtime/engine/messages.h \
	runtime/engine/protocol.h \
	runtime/engine/receives.c \
	runtime/engine/request.h \
	runtime/engine/roster.c \
	runtime/engine/roster.h \
	runtime/engine/sends.c \
	runtime/engine/supervision.c \
	runtime/engine/supervision.h \
	runtime/engine/table.c \
	runtime/engine/table.h \
	runtime/engine/wait.c \
	runtime/engine/wait.h
