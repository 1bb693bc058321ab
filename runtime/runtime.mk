libruntime_la_SOURCES += \
	runtime/base/array.h \
	runtime/base/clock.c \
	runtime/base/clock.h \
	runtime/base/hash.h \
	runtime/base/report.c \
	runtime/base/report.h \
	runtime/base/vocabulary.c \
	runtime/base/vocabulary.h

libruntime_la_SOURCES += \
	runtime/plan/builder.c \
	runtime/plan/interpreter.h \
	runtime/plan/lower.h \
	runtime/plan/plan.h \
	runtime/plan/program.h

libruntime_la_SOURCES += runtime/bootstrap/exchange.h

libruntime_la_SOURCES += runtime/core/selection.h

libruntime_la_SOURCES += runtime/core/setup.h
