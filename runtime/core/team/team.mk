libruntime_la_SOURCES += \
	runtime/core/team/agreement.c \
	runtime/core/team/agreement.h \
	runtime/core/team/assembly.c \
	runtime/core/team/crowding.c \
	runtime/core/team/crowding.h \
	runtime/core/team/join.c \
	runtime/core/team/memory.c \
	runtime/core/team/memory.h \
	runtime/core/team/recovery.c \
	runtime/core/team/routes.c \
	runtime/core/team/routes.h \
	runtime/core/team/split.c \
	runtime/core/team/team.c \
	runtime/core/team/team.h \
	runtime/core/team/trials.c \
	runtime/core/team/watching.c \
	runtime/core/team/watching.h
