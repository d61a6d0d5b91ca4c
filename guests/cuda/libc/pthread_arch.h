// Where musl finds the one thread's `errno` and locale. `start.c` has them.
extern uintptr_t warpcell_thread;

static inline uintptr_t __get_tp(void) { return warpcell_thread; }

#define MC_PC __gregs[0]
