libruntime_la_SOURCES += \
	runtime/engine/background.c \
	runtime/engine/background.h \
	runtime/engine/engine.c \
	runtime/engine/engine.h \
	runtime/engine/lock.c \
	runtime/engine/messages.c \
	runtime/engine/request.h \
	runtime/engine/roster.c \
	runtime/engine/roster.h \
	runtime/engine/supervision.c \
	runtime/engine/wait.c \
	runtime/engine/wait.h
