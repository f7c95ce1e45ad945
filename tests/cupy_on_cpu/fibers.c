// __syncthreads on one core: each thread of a block runs to the barrier in turn. For tests only.
// swapcontext would make a system call at every switch, so stacks are switched by hand (x86-64).

enum { MOST_THREADS = 1024, STACK_WORDS = 2056, SAVED_REGISTERS = 6 };

// Push the callee-saved registers, note the stack pointer in *from, and resume the stack at `to`.
void switch_stack(void **from, void *to);
__asm__(".text\n"
        ".hidden switch_stack\n"
        ".globl switch_stack\n"
        "switch_stack:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n");

static void *stacks[MOST_THREADS][STACK_WORDS] __attribute__((aligned(64)));
static void *suspended[MOST_THREADS], *scheduler;
static enum { READY, AT_BARRIER, FINISHED } state[MOST_THREADS];
static unsigned running;
static void (*body)(void **);
static void **body_arguments;

void yield_fiber(void) { switch_stack(&suspended[running], scheduler); }

void wait_at_barrier(void) {
    state[running] = AT_BARRIER;
    yield_fiber();
}

static void start_fiber(void) {
    body(body_arguments);
    state[running] = FINISHED;
    yield_fiber();
}

// Run `count` threads to their end, keeping the number of the running one in *current.
void run_fibers(void (*thread)(void **), void **arguments, unsigned count, unsigned *current) {
    body = thread;
    body_arguments = arguments;
    for (unsigned fiber = 0; fiber < count; fiber++) {
        void **return_address = &stacks[fiber][STACK_WORDS - 8];
        *return_address = start_fiber;
        suspended[fiber] = return_address - SAVED_REGISTERS;
        state[fiber] = READY;
    }
    for (unsigned finished = 0; finished < count;) {
        unsigned waiting = 0;
        finished = 0;
        for (running = 0; running < count; running++) {
            if (state[running] == READY) {
                *current = running;
                switch_stack(&scheduler, suspended[running]);
            }
            waiting += state[running] == AT_BARRIER;
            finished += state[running] == FINISHED;
        }
        if (waiting + finished < count) continue;
        for (unsigned fiber = 0; fiber < count; fiber++) {
            if (state[fiber] == AT_BARRIER) state[fiber] = READY;
        }
    }
}
