/* For contrib/gpu-check: prints what the CUDA driver does where Tutti relies on it and the manual
 * is vague, so that the stand-in can be held to it. It passes no judgement. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PIECE ((size_t)2 << 20)

#define QUOTED(symbol) #symbol
#define SYMBOL(name) QUOTED(name)
#define TRY(name, ...) ((__typeof__(name) *)dlsym(driver, SYMBOL(name)))(__VA_ARGS__)
#define MUST(name, ...) must(#name, TRY(name, __VA_ARGS__))

static void *driver;

static const char *name_of(CUresult result)
{
    const char *name = NULL;

    TRY(cuGetErrorName, result, &name);
    return name ?: "an unknown error";
}

static void must(const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return;
    printf("%s gave %s\n", call, name_of(result));
    exit(1);
}

static void start(void)
{
    CUcontext context;

    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW))) {
        puts(dlerror());
        exit(1);
    }
    MUST(cuInit, 0);
    MUST(cuDevicePrimaryCtxRetain, &context, 0);
    MUST(cuCtxSetCurrent, context);
}

/* ---- IPC, between two processes ---- */

static void export_twice(int peer)
{
    CUdeviceptr memory[2] = {0};
    CUipcMemHandle handle;

    for (int i = 0; i < 2; i++) {
        MUST(cuMemAlloc, &memory[i], PIECE);
        MUST(cuIpcGetMemHandle, &handle, memory[i]);
        if (write(peer, &handle, sizeof handle) < 0 || read(peer, &handle, 1) <= 0)
            exit(1);
        MUST(cuMemFree, memory[i]);
    }
    printf("memory that a peer has mapped is freed; the next has its address: %s\n",
           memory[0] == memory[1] ? "yes" : "no");
}

static CUresult open_handle(CUipcMemHandle handle, CUdeviceptr *mapping)
{
    return TRY(cuIpcOpenMemHandle, mapping, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

static void import_twice(int peer)
{
    CUdeviceptr first = 0, again = 0;
    CUipcMemHandle handle;

    if (read(peer, &handle, sizeof handle) != sizeof handle)
        exit(1);
    printf("opening a handle: %s\n", name_of(open_handle(handle, &first)));
    printf("opening it again: %s", name_of(open_handle(handle, &again)));
    printf(", at %s address\n", first == again ? "the same" : "another");
    if (write(peer, "", 1) < 0 || read(peer, &handle, sizeof handle) != sizeof handle)
        exit(1);
    printf("opening the next beside the stale mapping: %s\n", name_of(open_handle(handle, &again)));
    if (write(peer, "", 1) < 0)
        exit(1);
}

/* ---- Virtual memory: two mappings, and a hole ---- */

static void describe(const char *what, CUdeviceptr address)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    unsigned type = 0, shareable = 0, access = 0;
    size_t range = 0, mapped = 0;
    CUdeviceptr base;
    CUresult result =
        TRY(cuPointerGetAttributes, 3, asked, (void *[]){&type, &range, &shareable}, address);

    printf("%s: %s, type %u, range %zu, IPC %u\n", what, name_of(result), type, range, shareable);
    result = TRY(cuMemGetAddressRange, &base, &mapped, address);
    printf("  cuMemGetAddressRange: %s, %zu bytes\n", name_of(result), mapped);
    result = TRY(cuPointerGetAttribute, &access, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address);
    printf("  access: %s, %u\n", name_of(result), access);
}

static void ask_about_virtual_memory(void)
{
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle physical;
    CUdeviceptr start, pooled;

    MUST(cuMemAddressReserve, &start, 3 * PIECE, 0, 0, 0);
    for (size_t i = 0; i < 2; i++) {
        MUST(cuMemCreate, &physical, PIECE, &properties, 0);
        MUST(cuMemMap, start + i * PIECE, PIECE, 0, physical, 0);
    }
    MUST(cuMemSetAccess, start, PIECE, &access, 1);
    printf("a reservation of %zu bytes\n", 3 * PIECE);
    describe("its first mapping", start + 1);
    describe("its second, without access", start + PIECE);
    describe("its hole", start + 2 * PIECE);
    MUST(cuMemAllocAsync, &pooled, 1000, NULL);
    describe("1000 bytes of a pool", pooled);
}

int main(void)
{
    int ends[2], status;

    setlinebuf(stdout);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return 1;

    pid_t child = fork();

    close(ends[child == 0]);
    start();
    if (child == 0) {
        import_twice(ends[0]);
        return 0;
    }
    export_twice(ends[1]);
    ask_about_virtual_memory();
    return waitpid(child, &status, 0) != child || status != 0;
}
