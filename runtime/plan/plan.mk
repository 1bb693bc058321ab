libruntime_la_SOURCES += \
	runtime/plan/answers.c \
	runtime/plan/answers.h \
	runtime/plan/builder.c \
	runtime/plan/check.c \
	runtime/plan/check.h \
	runtime/plan/check_layers.c \
	runtime/plan/check_mocks.c \
	runtime/plan/check_mocks.h \
	runtime/plan/check_plans.c \
	runtime/plan/check_programs.c \
	runtime/plan/check_values.c \
	runtime/plan/check_values.h \
	runtime/plan/embed.c \
	runtime/plan/interpreter.c \
	runtime/plan/interpreter.h \
	runtime/plan/lower.c \
	runtime/plan/lower.h \
	runtime/plan/lowering.h \
	runtime/plan/placement.c \
	runtime/plan/placement.h \
	runtime/plan/plan.h \
	runtime/plan/program.h \
	runtime/plan/steps.c \
	runtime/plan/survey.c \
	runtime/plan/survey.h \
	runtime/plan/tiling.c \
	runtime/plan/tiling.h
