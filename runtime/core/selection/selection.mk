libruntime_la_SOURCES += \
	runtime/core/selection/check_modules.c \
	runtime/core/selection/cost.c \
	runtime/core/selection/cost.h \
	runtime/core/selection/explain.c \
	runtime/core/selection/offers.c \
	runtime/core/selection/offers.h \
	runtime/core/selection/proofs.c \
	runtime/core/selection/proofs.h \
	runtime/core/selection/scores.c \
	runtime/core/selection/scores.h \
	runtime/core/selection/selection.c \
	runtime/core/selection/selection.h \
	runtime/core/selection/span.c \
	runtime/core/selection/span.h \
	runtime/core/selection/tuned.c \
	runtime/core/selection/tuned.h \
	runtime/core/selection/tune.c \
	runtime/core/selection/tune.h
