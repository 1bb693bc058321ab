libruntime_la_SOURCES += \
	runtime/loader/catalog.c \
	runtime/loader/catalog.h \
	runtime/loader/core_settings.c \
	runtime/loader/descriptor.c \
	runtime/loader/descriptor.h \
	runtime/loader/loader.c \
	runtime/loader/loader.h \
	runtime/loader/names.c \
	runtime/loader/origin.c \
	runtime/loader/origin.h \
	runtime/loader/setup.c \
	runtime/loader/setup.h \
	runtime/loader/setup_state.h \
	runtime/loader/team_wide.c
