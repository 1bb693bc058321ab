libruntime_la_SOURCES += \
	runtime/interpreter/fields.h \
	runtime/interpreter/interpreter.c \
	runtime/interpreter/interpreter.h \
	runtime/interpreter/references.c \
	runtime/interpreter/references.h \
	runtime/interpreter/schedule.c \
	runtime/interpreter/schedule.h \
	runtime/interpreter/setup.c \
	runtime/interpreter/trial.c \
	runtime/interpreter/trial.h \
	runtime/interpreter/trials.c \
	runtime/interpreter/trials.h \
	runtime/interpreter/user_op.c \
	runtime/interpreter/user_op.h \
	runtime/interpreter/user_ops.c \
	runtime/interpreter/user_ops.h
