// File descriptors. The host knows only paths, so an open file is a path and a position.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "host/imports.h"
#include "report.h"
#include "system/system.h"

namespace warpcell::system {
namespace {

using host::Reply;
using host::word;

struct OpenFile {
    std::string path;
    int flags;
    long position = 0;
};

std::map<int, OpenFile>& open_files() {
    static std::map<int, OpenFile> files;
    return files;
}

OpenFile* find(int descriptor) {
    auto found = open_files().find(descriptor);
    return found == open_files().end() ? nullptr : &found->second;
}

bool is_standard(int descriptor) { return descriptor >= STDIN_FILENO && descriptor <= STDERR_FILENO; }

// The cases of the WIT's `obstacle`, in its order.
enum Obstacle : uint8_t { NOT_GRANTED, READ_ONLY };
constexpr int ERRNOS[] = {ENOENT, EROFS, ENOENT, EEXIST, EISDIR, EACCES};

// Calls one of the host's functions on a path. Gives 0 or the failure, whose case lies at `offset` of the reply.
template <class Import, class... Arguments>
long on_path(Reply& reply, size_t offset, Import import, const std::string& path, Arguments... arguments) {
    reply = host::ask(import, word(path.data()), path.size(), arguments...);
    if (!reply.is_second_case()) return 0;
    auto obstacle = reply.at<Obstacle>(offset);
    if (obstacle == NOT_GRANTED) warn(-ENOENT, "the program cannot see " + path + "; --dir grants a folder");
    if (obstacle == READ_ONLY) warn(-EROFS, "the program cannot write " + path + "; --dir DIR:rw allows that");
    return -ERRNOS[obstacle];
}

template <class Import, class... Arguments>
long change(Import import, const std::string& path, Arguments... arguments) {
    Reply reply;
    return on_path(reply, 1, import, path, arguments...);
}

long size_of(const std::string& path) {
    Reply reply;
    long failure = on_path(reply, 8, host::file_size, path);
    return failure ? failure : reply.at<long>(8);
}

}  // namespace

long open_file(const char* path, int flags) {
    long size = size_of(path);
    bool writes = (flags & O_ACCMODE) != O_RDONLY;
    if (size >= 0 && flags & O_CREAT && flags & O_EXCL) return -EEXIST;
    if (size < 0 && !(size == -ENOENT && flags & O_CREAT)) return size;
    if (size < 0 || writes) {
        if (long failure = change(host::resize_file, path, size < 0 || flags & O_TRUNC ? 0 : size)) return failure;
    }
    int descriptor = STDERR_FILENO + 1;
    while (find(descriptor)) descriptor++;
    open_files()[descriptor] = {path, flags};
    return descriptor;
}

long close_file(int descriptor) { return open_files().erase(descriptor) || is_standard(descriptor) ? 0 : -EBADF; }

long read_file(int descriptor, const iovec* pieces, int count) {
    if (descriptor == STDIN_FILENO) {
        warn(-EBADF, "a program's stdin is empty");
        return 0;
    }
    OpenFile* file = find(descriptor);
    if (!file || (file->flags & O_ACCMODE) == O_WRONLY) return -EBADF;
    size_t wanted = 0, taken = 0;
    for (int index = 0; index < count; index++) wanted += pieces[index].iov_len;
    Reply reply;
    if (long failure = on_path(reply, 4, host::read_file, file->path, file->position, wanted)) return failure;
    auto bytes = reply.take<std::string>(4);
    for (int index = 0; index < count; index++) {
        taken += bytes.copy(static_cast<char*>(pieces[index].iov_base), pieces[index].iov_len, taken);
    }
    file->position += taken;
    return taken;
}

long write_file(int descriptor, const iovec* pieces, int count) {
    constexpr size_t MOST_AT_ONCE = 16 << 20;
    // A piece may be far, and the host reads only the Wasm memory.
    std::string bytes;
    for (int index = 0; index < count; index++) {
        bytes.append(static_cast<char*>(pieces[index].iov_base), std::min(pieces[index].iov_len, MOST_AT_ONCE - bytes.size()));
    }
    if (descriptor == STDOUT_FILENO || descriptor == STDERR_FILENO) {
        (descriptor == STDOUT_FILENO ? host::write_out : host::write_error)(word(bytes.data()), bytes.size());
        return bytes.size();
    }
    OpenFile* file = find(descriptor);
    if (!file || (file->flags & O_ACCMODE) == O_RDONLY) return -EBADF;
    if (file->flags & O_APPEND) seek_file(descriptor, 0, SEEK_END);
    if (long failure = change(host::write_file, file->path, file->position, word(bytes.data()), bytes.size())) return failure;
    file->position += bytes.size();
    return bytes.size();
}

long seek_file(int descriptor, long offset, int whence) {
    OpenFile* file = find(descriptor);
    if (!file) return is_standard(descriptor) ? -ESPIPE : -EBADF;
    long origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : size_of(file->path);
    if (origin < 0) return origin;
    return origin + offset < 0 ? -EINVAL : file->position = origin + offset;
}

long resize_file(int descriptor, long size) {
    OpenFile* file = find(descriptor);
    return file ? change(host::resize_file, file->path, size) : -EBADF;
}

long describe_open_file(int descriptor, struct stat* facts) {
    if (OpenFile* file = find(descriptor)) return describe_file(file->path.c_str(), facts);
    *facts = {.st_mode = S_IFIFO | 0600};
    return is_standard(descriptor) ? 0 : -EBADF;
}

long describe_file(const char* path, struct stat* facts) {
    long size = size_of(path);
    if (size < 0 && size != -EISDIR) return size;
    mode_t mode = size < 0 ? S_IFDIR | 0755 : S_IFREG | 0644;
    *facts = {.st_mode = mode, .st_nlink = 1, .st_size = std::max(size, 0L), .st_blksize = 4096};
    return 0;
}

long remove_file(const char* path) { return change(host::remove_file, path); }
long make_folder(const char* path) { return change(host::make_folder, path); }

}  // namespace warpcell::system
