libruntime_la_SOURCES += \
	runtime/base/array.h \
	runtime/base/clock.c \
	runtime/base/clock.h \
	runtime/base/hash.h \
	runtime/base/matcher.c \
	runtime/base/report.c \
	runtime/base/report.h \
	runtime/base/vocabulary.c \
	runtime/base/vocabulary.h

libruntime_la_SOURCES += \
	runtime/plan/builder.c \
	runtime/plan/interpreter.c \
	runtime/plan/interpreter.h \
	runtime/plan/lower.c \
	runtime/plan/lower.h \
	runtime/plan/lowering.h \
	runtime/plan/placement.c \
	runtime/plan/placement.h \
	runtime/plan/steps.c \
	runtime/plan/tiling.c \
	runtime/plan/tiling.h \
	runtime/plan/plan.h \
	runtime/plan/program.h

libruntime_la_SOURCES += runtime/bootstrap/exchange.h

libruntime_la_SOURCES += runtime/core/selection.h

libruntime_la_SOURCES += runtime/core/setup.h
