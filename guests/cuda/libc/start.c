// What musl's own start and exit do with the help of a loader, which a Wasm module does not have.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "libc.h"
#include "pthread_impl.h"

uintptr_t warpcell_thread;
volatile int __thread_list_lock;

void warpcell_start_libc(char** environment, char* program) {
    static struct pthread thread;
    // The allocator takes a secret from here, if there is one.
    static size_t no_auxiliary_values[2];
    thread.self = thread.next = thread.prev = &thread;
    thread.tid = 1;
    thread.locale = &libc.global_locale;
    thread.robust_list.head = &thread.robust_list.head;
    warpcell_thread = (uintptr_t)&thread;
    libc.page_size = 4096;
    libc.auxv = no_auxiliary_values;
    __environ = environment;
    program_invocation_name = program_invocation_short_name = program;
}

void __funcs_on_exit(void);
void __stdio_exit(void);

_Noreturn void exit(int status) {
    __funcs_on_exit();
    __stdio_exit();
    _Exit(status);
}
