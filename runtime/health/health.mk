libruntime_la_SOURCES += \
	runtime/health/census.c \
	runtime/health/connection.c \
	runtime/health/connection.h \
	runtime/health/control.c \
	runtime/health/control.h \
	runtime/health/dump.c \
	runtime/health/dump.h \
	runtime/health/health.c \
	runtime/health/health.h \
	runtime/health/liveness.c \
	runtime/health/recorder.c \
	runtime/health/recorder.h \
	runtime/health/shapes.c \
	runtime/health/shapes.h \
	runtime/health/shrink.c \
	runtime/health/trace.c \
	runtime/health/verdict.c \
	runtime/health/ward.h
