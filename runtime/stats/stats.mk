libruntime_la_SOURCES += \
	runtime/stats/append.c \
	runtime/stats/append.h \
	runtime/stats/meter.c \
	runtime/stats/meter.h \
	runtime/stats/stats.c \
	runtime/stats/stats.h
