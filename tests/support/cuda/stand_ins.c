/* Stand-ins for the CUDA runtime, the driver, cuBLAS and cuDNN. They count calls and compute
 * nothing. The device's memory is the host's. Every function that is not here returns success. */

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, TO_HOST = 2 };

/* These two lie in a library of their own. The counts are in the order of `Counts`. */
extern struct { long waits, downloads, plans, dropped_plans, captures, replays, illegal, bytes; } counts;

extern int capturing;

static int handle(void **made) { *made = calloc(1, 64); return SUCCESS; }
static int answer(int *place, int value) { *place = value; return SUCCESS; }
#define MAKES_HANDLE(name) int name(void **made) { return handle(made); }

/* The device: an H100. */

int cuDeviceGetCount(int *count) { return answer(count, 1); }
int cudaGetDeviceCount(int *count) { return answer(count, 1); }
int cudaGetDevice(int *device) { return answer(device, 0); }
int cudaDriverGetVersion(int *version) { return answer(version, 13000); }
int cudaRuntimeGetVersion(int *version) { return answer(version, 13000); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *n) { return answer(n, 1); }
int cudaFuncGetAttributes(void *attributes) { memset(attributes, 0, 64); return SUCCESS; }
int cudaMemGetInfo(size_t *free, size_t *total) { *free = *total = 80UL << 30; return SUCCESS; }
const char *cudaGetErrorName(void) { return "stand-in"; }
const char *cudaGetErrorString(void) { return "stand-in"; }

struct properties { /* how CUDA 13's cudaDeviceProp begins */
    char name[256], uuid[16], luid[8];
    unsigned luid_mask;
    size_t memory, shared_memory;
    int registers, warp;
    size_t pitch;
    int threads, block[3], grid[3];
    size_t constant_memory;
    int major, minor;
    size_t texture_alignment, pitch_alignment;
    int multiprocessors, unread[54], multiprocessor_threads, flags[3];
    size_t multiprocessor_shared_memory;
    int multiprocessor_registers, more_flags[9];
    size_t most_shared_memory;
};

int cudaGetDeviceProperties(struct properties *device) {
    *device = (struct properties){
        .name = "Stand-in", .memory = 80UL << 30, .shared_memory = 48 << 10,
        .registers = 65536, .warp = 32, .threads = 1024, .block = {1024, 1024, 64},
        .grid = {INT32_MAX, 65535, 65535}, .major = 9, .multiprocessors = 132,
        .multiprocessor_threads = 2048, .multiprocessor_shared_memory = 228 << 10,
        .multiprocessor_registers = 65536, .most_shared_memory = 227 << 10,
    };
    return SUCCESS;
}

int cudaDeviceGetAttribute(int *value, int attribute) {
    enum { WARP = 10, MAJOR = 75, MINOR = 76 };
    return answer(value, attribute == WARP ? 32 : attribute == MAJOR ? 9 : attribute == MINOR ? 0 : 1024);
}

/* Memory. A capture may neither allocate, nor wait, nor read from the device. */

int cudaMallocHost(void **memory, size_t size) {
    counts.illegal += capturing;
    *memory = (void *)(((uintptr_t)calloc(1, size + 256) + 255) & ~255UL); /* never freed */
    return SUCCESS;
}
int cudaHostAlloc(void **memory, size_t size) { return cudaMallocHost(memory, size); }
int cudaMalloc(void **memory, size_t size) { counts.bytes += size; return cudaMallocHost(memory, size); }

static int copy(void *to, const void *from, size_t size, int direction) {
    counts.downloads += direction == TO_HOST;
    counts.illegal += capturing && direction == TO_HOST;
    memmove(to, from, size);
    return SUCCESS;
}

/* A lone number or flag that a network computes may steer it. It is 1, and not whatever was there. */
int cudaMemcpyAsync(void *to, const void *from, size_t size, int direction) {
    static const int64_t one = 1;
    return copy(to, direction == TO_HOST && size <= sizeof one ? &one : from, size, direction);
}

static int wait(void) { counts.waits++; counts.illegal += capturing; return SUCCESS; }

int cudaMemcpy(void *to, const void *from, size_t size, int direction) {
    copy(to, from, size, direction);
    return direction == TO_HOST ? wait() : SUCCESS; /* an upload is followed by its own wait */
}

/* Streams and graphs. */

MAKES_HANDLE(cudaStreamCreate)
MAKES_HANDLE(cudaStreamCreateWithFlags)
MAKES_HANDLE(cudaStreamCreateWithPriority)
MAKES_HANDLE(cudaEventCreate)
MAKES_HANDLE(cudaEventCreateWithFlags)
MAKES_HANDLE(cudaGraphInstantiate)
MAKES_HANDLE(cublasCreate_v2)
MAKES_HANDLE(cublasLtCreate)

int cudaStreamSynchronize(void) { return wait(); }
int cudaEventSynchronize(void) { return wait(); }
int cudaDeviceSynchronize(void) { return wait(); }
int cudaLaunchHostFunc(void *stream, void (*call)(void *), void *data) { call(data); return SUCCESS; }
int cudaStreamIsCapturing(void *stream, int *status) { return answer(status, capturing); }
int cudaStreamBeginCapture(void) { counts.captures++; return answer(&capturing, 1); }
int cudaStreamEndCapture(void *stream, void **graph) { capturing = 0; return handle(graph); }
int cudaGraphLaunch(void) { counts.replays++; return SUCCESS; }
void *__cudaRegisterFatBinary(void) { return calloc(1, 64); }

/* cuDNN. A descriptor holds its own kind. */

enum { EXECUTION_PLAN = 5 };

size_t cudnnGetVersion(void) { return 91400; }
const char *cudnnGetErrorString(void) { return "stand-in"; }
void cudnnGetLastErrorString(char *message) { *message = 0; }

MAKES_HANDLE(cudnnCreate)
MAKES_HANDLE(cudnnCreateTensorDescriptor)
MAKES_HANDLE(cudnnCreateFilterDescriptor)
MAKES_HANDLE(cudnnCreateConvolutionDescriptor)
MAKES_HANDLE(cudnnCreateReduceTensorDescriptor)

#define GIVES_SIZE(name) \
    int name(void *cudnn, void *how, void *x, void *y, size_t *size) { *size = 256; return SUCCESS; }
GIVES_SIZE(cudnnGetReductionIndicesSize)
GIVES_SIZE(cudnnGetReductionWorkspaceSize)

int cudnnBackendCreateDescriptor(int kind, int **descriptor) {
    counts.plans += kind == EXECUTION_PLAN;
    handle((void **)descriptor);
    return answer(*descriptor, kind);
}

int cudnnBackendDestroyDescriptor(int *descriptor) {
    counts.dropped_plans += descriptor && *descriptor == EXECUTION_PLAN;
    return SUCCESS;
}

/* Any convolution has one engine, which needs no workspace. Every other list is empty. */
int cudnnBackendGetAttribute(void *of, int name, int type, int64_t room, int64_t *count, void *values) {
    enum { INT64 = 3, BEHAVIOR_NOTE = 23 };
    enum { HEURISTICS_RESULTS = 202, CONFIG_ENGINE = 300, PLAN_CONFIG = 401, ENGINE_INDEX = 1301 };
    int has_values = values && room > 0;
    if (has_values && (type == INT64 || type == BEHAVIOR_NOTE))
        memset(values, 0, type == INT64 ? 8 : 4);
    if (count)
        *count = type == INT64 || (type == BEHAVIOR_NOTE && has_values) || name == HEURISTICS_RESULTS
                 || name == CONFIG_ENGINE || name == PLAN_CONFIG || name == ENGINE_INDEX;
    return SUCCESS;
}
