/* What main.c needs of a machine, on QEMU's MPS2 and MPS3 boards. Files and the exit status go by semihosting.
 * COUNTERS is the address of the board's FPGA registers, and HERTZ the rate of its fast counter. */
#include <malloc.h>
#include <unistd.h>

#define GUARD_BYTES 256
#define STACK_PAINT 0xC5A3E17Bu

extern uint32_t stack_bottom[], stack_top[];
extern char end[], heap_end[];
void initialise_monitor_handles(void);
int main(void);

static void *allocate_aligned(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

/* The library's own takes the heap to lie below the stack. */
void *_sbrk(ptrdiff_t size)
{
    static char *top = end;
    if (size > heap_end - top) {
        return (void *)-1;
    }
    top += size;
    return top - size;
}

/* The fast counter has 32 bits, and the one of 100 Hz says how often it has wrapped. */
static uint64_t ticks(void)
{
    const volatile uint32_t *registers = (const volatile uint32_t *)COUNTERS;
    const uint32_t fast = registers[6];
    const uint64_t roughly = (uint64_t)registers[5] * (HERTZ / 100);
    return roughly + (uint64_t)(int64_t)(int32_t)(fast - (uint32_t)roughly);
}

static inline __attribute__((always_inline)) uintptr_t paint_stack(void)
{
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (volatile uint32_t *word = stack_bottom; word < top; word++) {
        *word = STACK_PAINT;
    }
    return (uintptr_t)top;
}

static inline __attribute__((always_inline)) uint64_t stack_used(uintptr_t top)
{
    const volatile uint32_t *word = stack_bottom;
    while ((uintptr_t)word < top && *word == STACK_PAINT) {
        word++;
    }
    return top - (uintptr_t)word;
}

static void fault(void)
{
    fputs("the core took a fault\n", stderr);
    _exit(1);
}

void start(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* switches the floating-point and vector units on */
    __asm__ volatile("dsb\n isb");
    initialise_monitor_handles();
    _exit(main());
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[6])(void);
} vectors = {stack_top, {start, fault, fault, fault, fault, fault}};
