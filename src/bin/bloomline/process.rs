//! What only the C library can tell about this process, or do for it.
#![allow(unsafe_code)]

/// Whether the signal is set to be ignored.
#[cfg(unix)]
pub fn ignores(signal: i32) -> bool {
    // SAFETY: all zeros are a valid action, and with no new one the call only fills in the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// By default glibc gives the buffers of each batch back to the system, and faults them in again.
pub fn keep_freed_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the calls take plain numbers, and no other thread has started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
    }
}

pub use platform::{stdout_was_closed, unsent_on_stdout};

#[cfg(target_os = "linux")]
mod platform {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    static STDOUT_WAS_CLOSED: AtomicBool = AtomicBool::new(false);

    /// Runs before Rust's start-up, which opens /dev/null in the place of a closed stdout.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static LOOK_AT_STDOUT: extern "C" fn() = {
        extern "C" fn look() {
            // SAFETY: this only asks for the flags of a descriptor, which need not be open.
            let flags = unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) };
            STDOUT_WAS_CLOSED.store(flags == -1, Relaxed);
        }
        look
    };

    pub fn stdout_was_closed() -> bool {
        STDOUT_WAS_CLOSED.load(Relaxed)
    }

    /// If stdout is a socket, whether its peer has yet to take some of what was written.
    pub fn unsent_on_stdout() -> bool {
        let mut bytes: libc::c_int = 0;
        // SAFETY: this request writes one `int`, and fails on a descriptor that has no such queue.
        unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCOUTQ, &mut bytes) == 0 && bytes > 0 }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    pub fn stdout_was_closed() -> bool {
        false
    }

    #[cfg_attr(not(unix), expect(dead_code))]
    pub fn unsent_on_stdout() -> bool {
        false
    }
}
