libruntime_la_SOURCES += \
	runtime/interpreter/interpreter.c \
	runtime/interpreter/interpreter.h \
	runtime/interpreter/schedule.c \
	runtime/interpreter/schedule.h
