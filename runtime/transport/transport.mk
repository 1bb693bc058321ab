libruntime_la_SOURCES += \
	runtime/transport/route.c \
	runtime/transport/route.h \
	runtime/transport/shared_state.c \
	runtime/transport/shared_state.h \
	runtime/transport/table.c \
	runtime/transport/table.h
