// The one function through which musl makes its system calls.
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "memory/allocations.h"
#include "system/system.h"

namespace warpcell::system {
namespace {

constexpr long BILLION = 1'000'000'000;

// With one thread, the time on the processor is taken to be the time that has passed.
long now(clockid_t clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE ? host::calendar_time() : host::steady_time();
}

long read_clock(clockid_t clock, timespec* time) {
    long nanoseconds = now(clock);
    *time = {nanoseconds / BILLION, nanoseconds % BILLION};
    return 0;
}

long sleep(clockid_t clock, int flags, const timespec* time) {
    long length = time->tv_sec * BILLION + time->tv_nsec - (flags & TIMER_ABSTIME ? now(clock) : 0);
    // The program may be waiting for a kernel that watches shared memory, or writes it.
    flush_shared_memory();
    if (length > 0) host::sleep(length);
    return 0;
}

long fill_randomly(char* bytes, size_t size) {
    for (size_t done = 0; done < size; done += 8) {
        uint64_t bits = host::random();
        std::memcpy(bytes + done, &bits, std::min<size_t>(8, size - done));
    }
    return size;
}

long exit_program(long status) {
    flush_shared_memory();
    if (is_in_function && (status & 0xff) == 0) end_program("trap", "the function ended the program, and did not return");
    if (status == 0) list_leaks("never freed");
    host::exit(status & 0xff);
    __builtin_trap();
}

// Lets an argument of a system call become the pointer that it stands for.
struct Pointer {
    long address;
    template <class T>
    operator T*() const {
        return reinterpret_cast<T*>(address);
    }
};

}  // namespace

extern "C" long warpcell_system_call(long number, long a, long b, long c, long d, long, long) {
    iovec piece{Pointer{b}, static_cast<size_t>(c)};
    struct stat facts;
    switch (number) {
        case SYS_mmap: return d & MAP_ANONYMOUS && !(d & MAP_FIXED) ? map_pages(b) : -ENODEV;
        case SYS_munmap: return unmap_pages(Pointer{a}, b);
        case SYS_openat: return open_file(Pointer{b}, c);
        case SYS_close: return close_file(a);
        case SYS_read: return read_file(a, &piece, 1);
        case SYS_readv: return read_file(a, Pointer{b}, c);
        case SYS_write: return write_file(a, &piece, 1);
        case SYS_writev: return write_file(a, Pointer{b}, c);
        case SYS_lseek: return seek_file(a, b, c);
        case SYS_ftruncate: return resize_file(a, b);
        case SYS_fstat: return describe_open_file(a, Pointer{b});
        case SYS_newfstatat: return describe_file(Pointer{b}, Pointer{c});
        case SYS_faccessat: return describe_file(Pointer{b}, &facts);
        case SYS_unlinkat: return remove_file(Pointer{b});
        case SYS_mkdirat: return make_folder(Pointer{b});
        case SYS_ioctl: return -ENOTTY;
        case SYS_clock_gettime: return read_clock(a, Pointer{b});
        case SYS_nanosleep: return sleep(CLOCK_MONOTONIC, 0, Pointer{a});
        case SYS_clock_nanosleep: return sleep(a, b, Pointer{c});
        case SYS_getrandom: return fill_randomly(Pointer{a}, b);
        case SYS_getpid: return 1;
        case SYS_exit:
        case SYS_exit_group: return exit_program(a);
        case SYS_tkill: end_program("trap", b == SIGABRT ? "the program aborted" : format("the program raised signal %ld", b));
        default: return -ENOSYS;
    }
}

}  // namespace warpcell::system
