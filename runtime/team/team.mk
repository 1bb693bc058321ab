libruntime_la_SOURCES += \
	runtime/team/arguments.c \
	runtime/team/arguments.h \
	runtime/team/bootstrap_group.c \
	runtime/team/bootstrap_group.h \
	runtime/team/cache.c \
	runtime/team/cache.h \
	runtime/team/create.c \
	runtime/team/crowding.c \
	runtime/team/crowding.h \
	runtime/team/memory.c \
	runtime/team/memory.h \
	runtime/team/prepare.c \
	runtime/team/prepare.h \
	runtime/team/requests.c \
	runtime/team/requests.h \
	runtime/team/routes.c \
	runtime/team/routes.h \
	runtime/team/split.c \
	runtime/team/split.h \
	runtime/team/team.c \
	runtime/team/team.h
