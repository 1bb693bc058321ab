# The library and the stock modules of plans all hold one digest of those modules' sources. A team
# proves the plans of any module that lacks it.
modules_algorithms_la_SOURCES += components/cl/stock.c
modules_cl_basic_la_SOURCES += components/cl/stock.c
modules_cl_hier_la_SOURCES += components/cl/stock.c

stock_sources.h: $(modules_algorithms_la_SOURCES) $(modules_cl_basic_la_SOURCES) \
		$(modules_cl_hier_la_SOURCES) runtime/include/tutti/algorithm.h
	$(AM_V_GEN)echo "#define STOCK_SOURCES \"$$(cat $^ | cksum)\"" >$@
CLEANFILES += stock_sources.h

$(libruntime_la_OBJECTS) $(modules_algorithms_la_OBJECTS) $(modules_cl_basic_la_OBJECTS) \
	$(modules_cl_hier_la_OBJECTS): | stock_sources.h
