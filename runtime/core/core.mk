libruntime_la_SOURCES += \
	runtime/core/blocking.c \
	runtime/core/call.c \
	runtime/core/callback_id.c \
	runtime/core/callback_id.h \
	runtime/core/grow.c \
	runtime/core/inspect.c \
	runtime/core/join.c \
	runtime/core/joining.h \
	runtime/core/memory.c \
	runtime/core/ops.c \
	runtime/core/ordered.c \
	runtime/core/ordered.h \
	runtime/core/recovery.c \
	runtime/core/recovery.h \
	runtime/core/requests.c \
	runtime/core/statistics.c \
	runtime/core/teams.c \
	runtime/core/terms.c \
	runtime/core/tuning.c
