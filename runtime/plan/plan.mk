libruntime_la_SOURCES += \
	runtime/plan/builder.c \
	runtime/plan/embed.c \
	runtime/plan/plan.h \
	runtime/plan/survey.c \
	runtime/plan/survey.h
