/* The list of the stock module: the descriptors that the linker has collected from its files. */
#include <tutti/component.h>

enum { CAPACITY = 255 };

extern const tutti_component_t *const first_bundled[] __asm__("__start_tutti_bundle");
extern const tutti_component_t *const end_of_bundle[] __asm__("__stop_tutti_bundle");

/* The section itself cannot be the list, since no linker promises to put a NULL last. */
__attribute__((visibility("default"))) const tutti_component_t *tutti_module[CAPACITY + 1];

__attribute__((constructor)) static void list_bundle(void)
{
    for (int i = 0; i < CAPACITY && first_bundled + i != end_of_bundle; i++)
        tutti_module[i] = first_bundled[i];
}
