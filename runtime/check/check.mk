libruntime_la_SOURCES += \
	runtime/check/algorithm.c \
	runtime/check/buffers.c \
	runtime/check/buffers.h \
	runtime/check/check.c \
	runtime/check/check.h \
	runtime/check/layers.c \
	runtime/check/mock_memory.c \
	runtime/check/mock_memory.h \
	runtime/check/mock_network.c \
	runtime/check/mock_network.h \
	runtime/check/modules.c \
	runtime/check/plans.c \
	runtime/check/programs.c \
	runtime/check/scenario.c \
	runtime/check/scenario.h \
	runtime/check/values.c \
	runtime/check/values.h
