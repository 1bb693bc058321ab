libruntime_la_SOURCES += \
	runtime/lower/compressed_plan.c \
	runtime/lower/compressed_plan.h \
	runtime/lower/compression.h \
	runtime/lower/lower.c \
	runtime/lower/lower.h \
	runtime/lower/lowering.h \
	runtime/lower/memory.c \
	runtime/lower/passes.h \
	runtime/lower/placement.c \
	runtime/lower/placement.h \
	runtime/lower/program.h \
	runtime/lower/steps.c \
	runtime/lower/tiling.c \
	runtime/lower/tiling.h \
	runtime/lower/write_back.c
