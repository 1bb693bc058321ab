libruntime_la_SOURCES += \
	runtime/check/algorithm.c \
	runtime/check/check.c \
	runtime/check/check.h \
	runtime/check/layers.c \
	runtime/check/mocks.c \
	runtime/check/mocks.h \
	runtime/check/modules.c \
	runtime/check/plans.c \
	runtime/check/programs.c \
	runtime/check/values.c \
	runtime/check/values.h
