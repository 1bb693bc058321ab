/* Finds the ECs and MCs to test, opens them around each test, and checks the copy that both have.
 */
#include "subject.h"

#include "loader/setup.h"

#include <sys/mman.h>
#include <unistd.h>

enum { NAME_BYTES = 64, MAX_CASES = 1024 };

typedef struct {
    tutti_kind_t kind;
    tutti_memory_t memory;
    char component[NAME_BYTES];
    char setting[3 * NAME_BYTES]; /* "ec.cpu.isa=avx2", or empty */
    subject_test_fn test;
} subject_case_t;

static uint64_t random_state;

uint64_t next_random(void)
{
    uint64_t value = random_state += 0x9E3779B97F4A7C15;

    value = (value ^ value >> 31) * 0xD6E8FEB86659FD93;
    return value ^ value >> 32;
}

/* The one of that name or, given none, the MC of that type of memory. */
static const component_t *find(setup_t *setup, tutti_kind_t kind, const char *name,
                               tutti_memory_t memory)
{
    const component_t *components;
    int count;

    EXPECT_OK(setup_components(setup, kind, true, &components, &count));
    for (int i = 0; i < count; i++) {
        const tutti_component_t *descriptor = components[i].descriptor;

        if (name ? strcmp(descriptor->name, name) == 0
                 : ((const tutti_mc_t *)descriptor)->memory == memory)
            return &components[i];
    }
    FAIL("there is no component for %s", name ? name : "this executor's memory");
}

/* A component that this machine cannot run says so when it opens. */
static void skip_if_unavailable(tutti_status_t status, setup_t *setup)
{
    if (status == TUTTI_ERR_CONFIG || status == TUTTI_ERR_UNSUPPORTED) {
        const char *reason = scratch_text("%s", tutti_last_error());

        setup_release(setup);
        test_skip("%s", reason);
    }
    EXPECT_OK(status);
}

subject_t open_subject(tutti_kind_t kind, const char *name, const char *setting)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;
    subject_t subject = {0};

    config.settings = STRINGS(setting);
    EXPECT_OK(setup_create(&config, &subject.setup));

    const component_t *found = find(subject.setup, kind, name, 0);

    if (kind == TUTTI_KIND_EC) {
        subject.ec = (const tutti_ec_t *)found->descriptor;
        skip_if_unavailable(subject.ec->open(found->settings, &subject.ec_context), subject.setup);
        found = find(subject.setup, TUTTI_KIND_MC, NULL, subject.ec->memory);
    }
    subject.mc = (const tutti_mc_t *)found->descriptor;
    subject.vendor = vendor_of(subject.mc->memory);
    skip_if_unavailable(subject.mc->open(found->settings, &subject.mc_context), subject.setup);
    return subject;
}

tutti_status_t attach_subject(subject_t *subject, int ordinal, void *context)
{
    subject->device = (tutti_device_t){.ordinal = ordinal, .context = context};

    tutti_status_t status = subject->mc->device.attach(subject->mc_context, &subject->device);

    if (status == TUTTI_OK && subject->ec)
        status = subject->ec->attach(subject->ec_context, &subject->device);
    return status;
}

void close_subject(subject_t *subject)
{
    if (subject->ec)
        subject->ec->close(subject->ec_context);
    subject->mc->close(subject->mc_context);
    setup_release(subject->setup);
}

subject_t subject_on_device(const vendor_t *vendor, tutti_kind_t kind, int ordinal)
{
    vendor->use(ordinal);

    subject_t subject = open_subject(kind, vendor->name, NULL);

    EXPECT_OK(attach_subject(&subject, ordinal, vendor->context()));
    return subject;
}

tutti_status_t await_mark(const subject_t *subject, void *mark)
{
    int64_t deadline = tutti_now() + 30 * 1000000000LL;
    tutti_status_t status;

    while ((status = subject->mc->device.passed(subject->mc_context, mark)) == TUTTI_IN_PROGRESS)
        EXPECT_THAT(tutti_now() < deadline, "the mark has not passed in 30 s");
    return status;
}

tutti_status_t drain(const subject_t *subject)
{
    void *mark;

    if (!subject->vendor)
        return TUTTI_OK;

    tutti_status_t status =
        subject->mc->device.mark(subject->mc_context, subject->device.queue, &mark);

    if (status != TUTTI_OK)
        return status;
    status = await_mark(subject, mark);
    subject->mc->device.unmark(subject->mc_context, mark);
    return status;
}

static void run_here(int rank, int size, void *argument)
{
    const subject_case_t *test_case = argument;
    const vendor_t *vendor = vendor_of(test_case->memory);
    subject_t subject = open_subject(test_case->kind, test_case->component,
                                     test_case->setting[0] ? test_case->setting : NULL);

    (void)rank, (void)size;
    if (vendor) {
        vendor->use(0);
        EXPECT_OK(attach_subject(&subject, 0, vendor->context()));
    }
    random_state = 0;
    test_case->test(&subject);
    close_subject(&subject);
}

static void run_case(const void *argument)
{
    const subject_case_t *test_case = argument;

    if (test_case->memory == TUTTI_MEMORY_HOST) {
        run_here(0, 1, (void *)test_case);
        return;
    }
    require_devices(vendor_of(test_case->memory), 1);
    run_ranks(1, run_here, (void *)test_case);
}

static tutti_memory_t memory_of(const tutti_component_t *component)
{
    return component->kind == TUTTI_KIND_EC ? ((const tutti_ec_t *)component)->memory
                                            : ((const tutti_mc_t *)component)->memory;
}

static void add_case(const tutti_component_t *component, const char *isa, subject_test_fn test,
                     const char *name)
{
    static subject_case_t cases[MAX_CASES];
    static int count;
    const char *kind = component->kind == TUTTI_KIND_EC ? "ec" : "mc";

    EXPECT(count < MAX_CASES);

    subject_case_t *added = &cases[count++];

    *added =
        (subject_case_t){.kind = component->kind, .memory = memory_of(component), .test = test};
    snprintf(added->component, sizeof added->component, "%s", component->name);
    if (isa)
        snprintf(added->setting, sizeof added->setting, "%s.%s.isa=%s", kind, component->name, isa);
    test_add(run_case, added, "%s_%s%s%s.%s", kind, component->name, isa ? "_" : "", isa ? isa : "",
             name);
}

static const char *const *instruction_sets(const tutti_component_t *component)
{
    for (const tutti_setting_t *setting = component->settings; setting && setting->name; setting++)
        if (strcmp(setting->name, "isa") == 0)
            return setting->choices;
    return NULL;
}

void add_subject_tests(tutti_kind_t kind, subject_scope_t scope, subject_test_fn test,
                       const char *name)
{
    const component_t *components;
    setup_t *setup;
    int count;

    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, kind, true, &components, &count));
    EXPECT(count > 0);
    for (int i = 0; i < count; i++) {
        const char *const *isa = instruction_sets(components[i].descriptor);
        bool on_host = memory_of(components[i].descriptor) == TUTTI_MEMORY_HOST;

        if (scope == (on_host ? ON_DEVICES : ON_HOST))
            continue;
        if (!isa)
            add_case(components[i].descriptor, NULL, test, name);
        for (; isa && *isa; isa++)
            if (strcmp(*isa, "auto") != 0)
                add_case(components[i].descriptor, *isa, test, name);
    }
    setup_release(setup);
}

char *place(const subject_t *subject, const void *host, size_t bytes)
{
    void *memory;

    EXPECT_OK(subject->mc->allocate(subject->mc_context, bytes, &memory));
    EXPECT_OK(subject->mc->copy(subject->mc_context, memory, host, bytes, 0));
    EXPECT_OK(drain(subject));
    return memory;
}

void fetch_and_release(const subject_t *subject, void *host, char *memory, size_t bytes)
{
    EXPECT_OK(subject->mc->copy(subject->mc_context, host, memory, bytes, 0));
    EXPECT_OK(drain(subject));
    subject->mc->release(subject->mc_context, memory);
}

char *fenced_page(size_t *bytes)
{
    static char *pages;

    *bytes = (size_t)sysconf(_SC_PAGESIZE);
    if (!pages)
        pages = mmap(NULL, 3 * *bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    EXPECT_EQUAL(mprotect(pages + *bytes, *bytes, PROT_READ | PROT_WRITE), 0);
    return memset(pages + *bytes, 0, *bytes);
}

/* Copies within one block, so that any stray write shows. */
static void check_copy(const subject_t *subject, size_t to, size_t from, size_t bytes,
                       unsigned hints)
{
    size_t words = ((to > from ? to : from) + bytes) / 8 + 32;
    uint64_t *wanted = test_malloc(8 * words), *actual = test_malloc(8 * words);
    tutti_copy_fn copy = subject->ec ? subject->ec->copy : subject->mc->copy;
    void *context = subject->ec ? subject->ec_context : subject->mc_context;

    for (size_t i = 0; i < words; i++)
        wanted[i] = next_random();

    char *memory = place(subject, wanted, 8 * words);

    EXPECT_OK(copy(context, memory + to, memory + from, bytes, hints));
    fetch_and_release(subject, actual, memory, 8 * words);
    memcpy((char *)wanted + to, (char *)wanted + from, bytes);
    EXPECT_THAT(memcmp(actual, wanted, 8 * words) == 0,
                "a copy of %zu bytes from offset %zu to %zu, with hints %u, went wrong", bytes,
                from, to, hints);
    test_free(wanted);
    test_free(actual);
}

void check_copies(const subject_t *subject)
{
    static const size_t skews[] = {0, 1, 8, 31, 32, 63, 200, 4095};

    for (size_t bytes = 0; bytes < 1 << 20; bytes += bytes < 300 ? 1 : bytes / 2) {
        size_t gap = (bytes / 4096 + 2) * 4096;

        for (size_t i = 0; i < sizeof skews / sizeof *skews; i++) {
            size_t start = i % 2 ? 64 + next_random() % 64 : 64;

            check_copy(subject, start + gap + skews[i], start, bytes, 0);
            check_copy(subject, start + skews[i], start + gap, bytes, TUTTI_COPY_STREAMING);
        }
    }
}
