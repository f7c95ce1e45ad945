// As much of CUDA C++ as the kernels that CuPy generates need. For tests only.
#include <cassert>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <utility>

#define __device__
#define __host__
#define __global__
#define __forceinline__ inline
#define __shared__ static  // One block runs at a time.

struct Dim3 { unsigned x, y, z; };
static Dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) static char shared[65536];

// Mathematics

#define CUDART_NAN __builtin_nan("")
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_INF __builtin_inf()
#define UNARY(name)                                                  \
    inline double name(double x) { return __builtin_##name(x); }     \
    inline float name(float x) { return __builtin_##name##f(x); }    \
    inline float name##f(float x) { return __builtin_##name##f(x); }
#define BINARY(name)                                                            \
    inline double name(double x, double y) { return __builtin_##name(x, y); }   \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); }   \
    inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }
#define PREDICATE(name)                                        \
    inline bool name(double x) { return __builtin_##name(x); } \
    inline bool name(float x) { return __builtin_##name(x); }
#define INTEGER_ORDER(T)                             \
    inline T min(T a, T b) { return a < b ? a : b; } \
    inline T max(T a, T b) { return a > b ? a : b; }
#define FLOAT_ORDER(T)                            \
    inline T min(T a, T b) { return fmin(a, b); } \
    inline T max(T a, T b) { return fmax(a, b); }

namespace cuda_math {  // At the top level, these would clash with the C library's.
UNARY(sqrt) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(round)
UNARY(log2) UNARY(log) UNARY(exp) UNARY(sin) UNARY(cos) UNARY(asin)
BINARY(pow) BINARY(fmin) BINARY(fmax) BINARY(copysign) BINARY(nextafter)
PREDICATE(isnan) PREDICATE(isinf) PREDICATE(isfinite)
INTEGER_ORDER(int) INTEGER_ORDER(unsigned) INTEGER_ORDER(long)
INTEGER_ORDER(long long) INTEGER_ORDER(unsigned long long)
FLOAT_ORDER(float) FLOAT_ORDER(double)
inline double abs(double x) { return __builtin_fabs(x); }
}
using namespace cuda_math;

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline float __int_as_float(int bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Types that CuPy's preambles mention

template <class T> struct complex {
    T re, im;
    T real() const { return re; }
    T imag() const { return im; }
};
template <class T> T norm(complex<T> z) { return z.re * z.re + z.im * z.im; }
template <class T> bool isnan(complex<T>);
namespace thrust { using ::complex; }

class float16 {
    _Float16 value;

  public:
    float16() {}
    template <class T> float16(T x) : value((_Float16)x) {}
    operator float() const { return (float)value; }
};

// Threads. They never run at once, so plain updates are atomic.

template <class T> T atomicMin(T *target, T value) {
    T old = *target;
    if (value < old) *target = value;
    return old;
}
template <class T> T atomicAdd(T *target, T value) {
    T old = *target;
    *target += value;
    return old;
}

typedef void (*Thread)(void **arguments);
extern "C" void run_fibers(Thread thread, void **arguments, unsigned count, unsigned *current);
extern "C" void yield_fiber();
extern "C" void wait_at_barrier();
#define __syncthreads() wait_at_barrier()
#define __syncwarp() yield_fiber()

template <class T> T exchange(T value, unsigned source_thread) {
    static T offered[1024];
    offered[threadIdx.x] = value;
    yield_fiber();
    T taken = offered[source_thread];
    yield_fiber();
    return taken;
}
template <class T> T __shfl_xor_sync(unsigned, T value, unsigned lanes, int) {
    return exchange(value, threadIdx.x ^ lanes);
}
template <class T> T __shfl_up_sync(unsigned, T value, unsigned lanes, int) {
    return exchange(value, threadIdx.x % 32 < lanes ? threadIdx.x : threadIdx.x - lanes);
}

static void run_grid(Thread thread, void **arguments, unsigned blocks, unsigned threads,
                     bool has_barriers) {
    gridDim.x = blocks;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        if (has_barriers) {
            run_fibers(thread, arguments, threads, &threadIdx.x);
        } else {
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) thread(arguments);
        }
    }
}

// Call a kernel with the driver's array of pointers to its arguments.
template <class... Types, size_t... Positions>
void call(void (*kernel)(Types...), void **arguments, std::index_sequence<Positions...>) {
    kernel(*(Types *)arguments[Positions]...);
}
template <class... Types> void call(void (*kernel)(Types...), void **arguments) {
    call(kernel, arguments, std::index_sequence_for<Types...>{});
}

#include <cupy/carray.cuh>
