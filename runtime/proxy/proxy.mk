libruntime_la_SOURCES += \
	runtime/proxy/batch.c \
	runtime/proxy/batch.h \
	runtime/proxy/enqueue.c \
	runtime/proxy/life.c \
	runtime/proxy/proxy.h \
	runtime/proxy/state.h \
	runtime/proxy/thread.c
