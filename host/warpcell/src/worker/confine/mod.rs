//! Has Linux confine this process: Landlock for files, and seccomp for all else. An error says what the system lacks.

#![expect(unsafe_code, reason = "this is the boundary to the kernel")]

mod calls;
mod files;

pub(super) use self::calls::{keep_to_compiler_calls, keep_to_needed_calls};
pub(super) use self::files::{keep_thread_to, keep_to_compiler_files, keep_to_driver_files};

/// Drops what was inherited beside the socket, and asks to die with the parent.
pub(super) fn leave_parent_behind() {
    // SAFETY: none of these touches memory but the local limit. Nothing of this program owns a descriptor yet.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::process::Command;
    use std::{fs, thread};

    use super::calls::{compiler_rules, filter, worker_rules};
    use super::*;

    /// On a thread of its own, so that the other tests stay free.
    fn confined(work: impl FnOnce() + Send) {
        thread::scope(|threads| {
            threads.spawn(|| {
                let program = filter(worker_rules().unwrap()).unwrap();
                keep_to_driver_files(false, &[]).unwrap();
                seccompiler::apply_filter(&program).unwrap();
                work();
            });
        });
    }

    #[test]
    fn a_confined_thread_reaches_no_file_socket_or_program() {
        let folder = tempfile::tempdir().unwrap();
        let [secret, new, socket] =
            ["secret", "new", "socket"].map(|name| folder.path().join(name));
        fs::write(&secret, "secret").unwrap();
        let (tcp, _unix) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(&socket).unwrap());
        let address = tcp.local_addr().unwrap();
        confined(|| {
            assert!(fs::read(&secret).is_err() && fs::read_dir(folder.path()).is_err());
            assert!(
                fs::write(&secret, "").is_err()
                    && fs::write(&new, "").is_err()
                    && fs::remove_file(&secret).is_err()
            );
            assert!(
                fs::set_permissions(&secret, fs::metadata(folder.path()).unwrap().permissions())
                    .is_err()
            );
            assert!(TcpStream::connect(address).is_err() && UnixStream::connect(&socket).is_err());
            assert!(Command::new("true").status().is_err());
            assert!(thread::spawn(|| fs::read("/proc/cpuinfo").is_ok()).join().unwrap());
        });
        assert_eq!(fs::read(&secret).unwrap(), b"secret");
    }

    #[test]
    fn a_compiler_writes_only_its_scratch_folder_and_runs_only_the_toolchain() {
        let folder = tempfile::tempdir().unwrap();
        let [tools, headers, scratch] = ["tools", "headers", "scratch"].map(|name| {
            fs::create_dir(folder.path().join(name)).unwrap();
            folder.path().join(name)
        });
        let (secret, header) = (folder.path().join("secret"), headers.join("a.h"));
        [&secret, &header].iter().for_each(|file| fs::write(file, "text").unwrap());
        std::os::unix::fs::symlink(&secret, headers.join("link.h")).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let confined = move || {
            keep_to_compiler_files(&tools, std::slice::from_ref(&headers), &scratch).unwrap();
            seccompiler::apply_filter(&filter(compiler_rules().unwrap()).unwrap()).unwrap();
            assert!(fs::read(&header).is_ok() && fs::write(scratch.join("a.o"), "").is_ok());
            assert!(fs::read(&secret).is_err() && fs::read(headers.join("link.h")).is_err());
            assert!(fs::write(&header, "").is_err() && fs::write(tools.join("cc"), "").is_err());
            assert!(fs::rename(&secret, scratch.join("taken")).is_err());
            assert!(fs::hard_link(&secret, scratch.join("taken")).is_err());
            assert!(TcpStream::connect(address).is_err());
            assert!(Command::new("/bin/sh").args(["-c", ":"]).status().is_err());
        };
        thread::spawn(confined).join().unwrap();
    }
}
