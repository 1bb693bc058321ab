/* tl/reaching is tl/ofi, but claims to reach CUDA's memory, and logs what it is asked to do with
 * it.
 */
#include <dlfcn.h>
#include <tutti/tl.h>

static const tutti_tl_t *real;
static tutti_tl_t reaching;

static tutti_status_t open_reaching(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                                    void **context)
{
    tutti_status_t status = real->open(params, traits, context);

    traits->memories = 1U << TUTTI_MEMORY_CUDA;
    return status;
}

static void send_logged(void *context, tutti_transfer_t *transfer)
{
    if (transfer->memory == TUTTI_MEMORY_CUDA)
        tutti_log(TUTTI_LOG_WARN, "reads %zu bytes of a GPU", transfer->bytes);
    real->send(context, transfer);
}

static void recv_logged(void *context, tutti_transfer_t *transfer)
{
    if (transfer->memory == TUTTI_MEMORY_CUDA)
        tutti_log(TUTTI_LOG_WARN, "writes %zu bytes of a GPU", transfer->bytes);
    real->recv(context, transfer);
}

__attribute__((constructor)) static void imitate(void)
{
    void *module = dlopen(BUILD_DIR "/modules/.libs/lazy_tl_ofi.so", RTLD_NOW);

    if (!module)
        return;
    real = *(const tutti_tl_t *const *)dlsym(module, "tutti_module");
    reaching = *real;
    reaching.component.name = "reaching";
    reaching.open = open_reaching;
    reaching.send = send_logged;
    reaching.recv = recv_logged;
}

TUTTI_MODULE(&reaching.component);
