//! Returns memory to the system after a burst of large messages.
//!
//! glibc keeps freed memory for reuse, up to 64 MB in each of its many arenas, and can fully release only that of the
//! main arena. So we limit it to one arena, and trim that periodically. Other C libraries need no help.
#![allow(unsafe_code)]

use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// Makes all threads allocate from the main arena. Call this early: a thread that already has its own arena keeps it.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets a limit.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Returns freed memory to the system every few seconds. This future never completes.
pub async fn keep_trimming() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        #[cfg(target_env = "gnu")]
        // SAFETY: `malloc_trim` touches only memory that has been freed.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
