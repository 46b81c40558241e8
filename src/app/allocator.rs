//! Gives memory back to the system after a burst of large messages.
//!
//! glibc keeps freed memory for later, up to 64 MB in each of its many arenas, and can give back
//! only the main arena's in full. Other C libraries need no help.
#![allow(unsafe_code)]

use std::time::Duration;

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

/// Call this early: a thread that has an arena of its own by then keeps it.
pub fn use_one_arena() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a limit.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Never ends.
pub async fn keep_trimming() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        #[cfg(target_env = "gnu")]
        // SAFETY: it touches only memory that has been freed.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
