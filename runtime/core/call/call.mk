libruntime_la_SOURCES += \
	runtime/core/call/arguments.c \
	runtime/core/call/arguments.h \
	runtime/core/call/blocking.c \
	runtime/core/call/buffers.c \
	runtime/core/call/buffers.h \
	runtime/core/call/cache.c \
	runtime/core/call/cache.h \
	runtime/core/call/call.c \
	runtime/core/call/call.h \
	runtime/core/call/prepare.c \
	runtime/core/call/prepare.h \
	runtime/core/call/requests.c \
	runtime/core/call/requests.h
