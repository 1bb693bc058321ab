/* Checks a module's descriptors, so that nothing later need doubt them. */
#include "loader/descriptor.h"

#include "base/types.h"
#include "settings/value.h"

enum { NAME_MAX_LENGTH = 48, SETTINGS_MAX_BYTES = 1 << 16 };

const char *kind_name(tutti_kind_t kind)
{
    static const char *const names[KIND_COUNT] = {"tl", "mc", "ec", "cl", "algorithm"};

    return names[kind];
}

static bool is_name(const char *name)
{
    size_t length = name ? strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;

    return length && length <= NAME_MAX_LENGTH && !name[length];
}

#define REQUIRED(kind, type, operation)                                                            \
    {                                                                                              \
        TUTTI_KIND_##kind, offsetof(tutti_##type##_t, operation), #operation                       \
    }

static const char *missing_operation(const tutti_component_t *descriptor)
{
    static const struct {
        tutti_kind_t kind;
        size_t offset;
        const char *name;
    } required[] = {
        REQUIRED(TL, tl, open),
        REQUIRED(TL, tl, address),
        REQUIRED(TL, tl, connect),
        REQUIRED(TL, tl, close),
        REQUIRED(TL, tl, send),
        REQUIRED(TL, tl, recv),
        REQUIRED(TL, tl, probe),
        REQUIRED(TL, tl, progress),
        REQUIRED(MC, mc, open),
        REQUIRED(MC, mc, close),
        REQUIRED(MC, mc, allocate),
        REQUIRED(MC, mc, release),
        REQUIRED(MC, mc, copy),
        REQUIRED(EC, ec, open),
        REQUIRED(EC, ec, close),
        REQUIRED(EC, ec, kernel),
        REQUIRED(EC, ec, copy),
        REQUIRED(CL, cl, open),
        REQUIRED(ALGORITHM, algorithm, build),
    };

    for (size_t i = 0; i < COUNT_OF(required); i++) {
        void (*operation)(void);

        if (required[i].kind != descriptor->kind)
            continue;
        memcpy(&operation, (const char *)descriptor + required[i].offset, sizeof operation);
        if (!operation)
            return required[i].name;
    }
    return NULL;
}

static const char *transport_problem(const tutti_tl_t *tl)
{
    const tutti_tl_lending_t *lending = &tl->lending;
    int given = !!lending->reserve + !!lending->publish + !!lending->peek + !!lending->release +
                !!lending->creditor + !!lending->returned + !!lending->withdrawn + !!lending->tell +
                !!lending->hear;

    if (!tl->pin != !tl->unpin)
        return "has only one of the operations pin and unpin";
    if (!tl->open_shared != !tl->close_shared)
        return "has only one of the operations open_shared and close_shared";
    return given == 0 || given == 9 ? NULL : "has only some of the lending operations";
}

static const char *memory_problem(const tutti_mc_t *mc)
{
    const tutti_mc_device_t *device = &mc->device;
    const tutti_mc_stream_t *stream = &mc->stream;
    int sharing = !!mc->export_memory + !!mc->import_memory + !!mc->unimport_memory;
    int shared = !!mc->shared.allocate + !!mc->shared.release + !!mc->shared.seclude +
                 !!mc->shared.is_secluded;
    int ordering = !!stream->examine + !!stream->retain + !!stream->copy + !!stream->write_flag +
                   !!stream->await_flag + !!stream->move_mark + !!stream->await_mark;

    if ((sharing != 0 && (sharing != 3 || !mc->classify)) || (shared != 0 && shared + sharing != 7))
        return "has only some of the operations that share memory";
    if (ordering != 0 && (ordering != 7 || mc->memory == TUTTI_MEMORY_HOST))
        return "has only some of the operations for streams";
    if (mc->memory > TUTTI_MEMORY_HOST &&
        !(mc->classify && device->count && device->attach && device->reach &&
          device->allocate_pinned && device->mark && device->passed && device->unmark))
        return "lacks some of the operations for devices";
    return NULL;
}

static const char *algorithm_problem(const tutti_algorithm_t *algorithm)
{
    const char *parameter = algorithm->parameter.name;

    if (!has_plans(algorithm->collective) || collective_info[algorithm->collective].uneven)
        return "is for no collective that has algorithms";
    if (parameter && (!is_name(parameter) || strcmp(parameter, "score") == 0))
        return "has a bad name for its parameter";
    if (parameter && (algorithm->parameter.minimum < 1 ||
                      algorithm->parameter.minimum > algorithm->parameter.maximum))
        return "needs a range for its parameter, from 1 or more";
    return NULL;
}

static const char *setting_problem(arena_t *arena, const tutti_component_t *component,
                                   const tutti_setting_t *setting)
{
    size_t bytes = value_bytes(setting->type);
    max_align_t field;

    if (!is_name(setting->name))
        return "is not named in lower case, digits and underscores";
    if (strcmp(setting->name, "score") == 0)
        return "is one that every component has already";
    for (const tutti_setting_t *other = component->settings; other != setting; other++)
        if (strcmp(other->name, setting->name) == 0)
            return "is listed twice";
    if (!bytes)
        return "has an unknown type";
    if (setting->offset > component->settings_size ||
        bytes > component->settings_size - setting->offset || setting->offset % bytes)
        return "is no field of a struct of settings_size bytes";
    if (setting->type == TUTTI_SETTING_CHOICE && !(setting->choices && setting->choices[0]))
        return "has no choices";
    if (setting->minimum > setting->maximum)
        return "has a minimum above its maximum";
    if (setting->preset && value_parse(arena, setting, setting->preset, &field) == VALUE_BAD)
        return "has a default that it does not allow";
    return NULL;
}

static const char *common_problem(arena_t *arena, const tutti_component_t *component)
{
    const char *missing = missing_operation(component);

    if (missing)
        return arena_print(arena, "lacks the operation %s", missing);
    if (component->score < 0 || component->score > SCORE_MAX)
        return arena_print(arena, "has a score outside 0 to %d", SCORE_MAX);
    if (component->settings_size > SETTINGS_MAX_BYTES)
        return arena_print(arena, "has a settings_size above %d", SETTINGS_MAX_BYTES);
    for (const tutti_setting_t *setting = component->settings; setting && setting->name;
         setting++) {
        const char *problem = setting_problem(arena, component, setting);

        if (problem)
            return arena_print(arena, "has a setting \"%s\" that %s", setting->name, problem);
    }
    return NULL;
}

static const char *kind_problem(const tutti_component_t *descriptor)
{
    const tutti_ec_t *ec = (const tutti_ec_t *)descriptor;

    switch (descriptor->kind) {
    case TUTTI_KIND_TL:
        return transport_problem((const tutti_tl_t *)descriptor);
    case TUTTI_KIND_MC:
        return memory_problem((const tutti_mc_t *)descriptor);
    case TUTTI_KIND_EC:
        return ec->memory > TUTTI_MEMORY_HOST && !ec->attach ? "lacks the operation attach" : NULL;
    case TUTTI_KIND_ALGORITHM:
        return algorithm_problem((const tutti_algorithm_t *)descriptor);
    default:
        return NULL;
    }
}

const char *descriptor_problem(arena_t *arena, const tutti_component_t *descriptor)
{
    static const size_t sizes[KIND_COUNT] = {sizeof(tutti_tl_t), sizeof(tutti_mc_t),
                                             sizeof(tutti_ec_t), sizeof(tutti_cl_t),
                                             sizeof(tutti_algorithm_t)};

    if (descriptor->abi_version != TUTTI_ABI_VERSION)
        return arena_print(arena, "it has ABI version %u and this Tutti has %d; rebuild it",
                           descriptor->abi_version, TUTTI_ABI_VERSION);
    if ((unsigned)descriptor->kind >= KIND_COUNT)
        return arena_print(arena, "a descriptor is of the unknown kind %d", (int)descriptor->kind);

    const char *kind = kind_name(descriptor->kind);
    if (descriptor->size != sizes[descriptor->kind])
        return arena_print(arena,
                           "its tutti_%s_t has %u bytes and this Tutti's has %zu; rebuild it", kind,
                           descriptor->size, sizes[descriptor->kind]);
    if (!is_name(descriptor->name))
        return arena_print(arena, "a descriptor's name is not 1 to %d of a-z, 0-9 and _",
                           NAME_MAX_LENGTH);

    const char *problem = common_problem(arena, descriptor) ?: kind_problem(descriptor);
    return problem ? arena_print(arena, "%s/%s %s", kind, descriptor->name, problem) : NULL;
}
