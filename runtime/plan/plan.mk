libruntime_la_SOURCES += \
	runtime/plan/builder.c \
	runtime/plan/embed.c \
	runtime/plan/levels.c \
	runtime/plan/levels.h \
	runtime/plan/plan.h \
	runtime/plan/survey.c \
	runtime/plan/survey.h
