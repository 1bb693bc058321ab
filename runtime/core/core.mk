libruntime_la_SOURCES += \
	runtime/core/blocking.c \
	runtime/core/call.c \
	runtime/core/call.h \
	runtime/core/inspect.c \
	runtime/core/join.c \
	runtime/core/recovery.c \
	runtime/core/requests.c \
	runtime/core/requests.h \
	runtime/core/split.c \
	runtime/core/tuning.c
