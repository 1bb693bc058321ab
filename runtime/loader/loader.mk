libruntime_la_SOURCES += \
	runtime/loader/catalog.c \
	runtime/loader/catalog.h \
	runtime/loader/component.h \
	runtime/loader/configure.c \
	runtime/loader/descriptor.c \
	runtime/loader/descriptor.h \
	runtime/loader/filters.c \
	runtime/loader/loader.c \
	runtime/loader/loader.h \
	runtime/loader/origin.c \
	runtime/loader/setup.c \
	runtime/loader/setup.h \
	runtime/loader/team_wide.c
