/* Guards a module's libraries before their constructors run, which `-z initfirst` sees to. */
#include <tutti/guard.h>

__attribute__((constructor(101))) static void guard_first(void)
{
    static const char in_this_module;

    tutti_guard_libraries(&in_this_module);
}
