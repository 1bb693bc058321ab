libruntime_la_SOURCES += \
	runtime/bridge/borrower.c \
	runtime/bridge/bridge.c \
	runtime/bridge/bridge.h \
	runtime/bridge/execute.c \
	runtime/bridge/imports.c \
	runtime/bridge/imports.h \
	runtime/bridge/lender.c \
	runtime/bridge/locate.c \
	runtime/bridge/notes.c \
	runtime/bridge/passage.c \
	runtime/bridge/shared.c \
	runtime/bridge/staging.c \
	runtime/bridge/state.h \
	runtime/bridge/station.c
