libruntime_la_SOURCES += \
	runtime/select/choice.h \
	runtime/select/cost.c \
	runtime/select/cost.h \
	runtime/select/explain.c \
	runtime/select/gauge.c \
	runtime/select/gauge.h \
	runtime/select/offers.c \
	runtime/select/offers.h \
	runtime/select/proofs.c \
	runtime/select/proofs.h \
	runtime/select/scores.c \
	runtime/select/scores.h \
	runtime/select/selection.c \
	runtime/select/selection.h \
	runtime/select/span.c \
	runtime/select/span.h \
	runtime/select/topology.h \
	runtime/select/tune.c \
	runtime/select/tune.h \
	runtime/select/tuned.c \
	runtime/select/tuned.h
