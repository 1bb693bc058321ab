libruntime_la_SOURCES += \
	runtime/team/agreement.c \
	runtime/team/agreement.h \
	runtime/team/arguments.c \
	runtime/team/arguments.h \
	runtime/team/assembly.c \
	runtime/team/cache.c \
	runtime/team/cache.h \
	runtime/team/crowding.c \
	runtime/team/crowding.h \
	runtime/team/memory.c \
	runtime/team/memory.h \
	runtime/team/prepare.c \
	runtime/team/prepare.h \
	runtime/team/routes.c \
	runtime/team/routes.h \
	runtime/team/team.c \
	runtime/team/team.h \
	runtime/team/watching.c \
	runtime/team/watching.h
