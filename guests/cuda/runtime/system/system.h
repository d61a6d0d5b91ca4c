// What musl takes for Linux. As there, a call that fails gives a negative `errno`.
#pragma once
#include <sys/stat.h>
#include <sys/uio.h>

#include <cstddef>

namespace warpcell::system {

// Set while the host waits for a function to return, and not for `main`.
inline bool is_in_function;

long map_pages(size_t size);
long unmap_pages(char* start, size_t size);

long open_file(const char* path, int flags);
long close_file(int descriptor);
long read_file(int descriptor, const iovec* pieces, int count);
long write_file(int descriptor, const iovec* pieces, int count);
long seek_file(int descriptor, long offset, int whence);
long resize_file(int descriptor, long size);
long describe_open_file(int descriptor, struct stat* facts);
long describe_file(const char* path, struct stat* facts);
long remove_file(const char* path);
long make_folder(const char* path);

}  // namespace warpcell::system
