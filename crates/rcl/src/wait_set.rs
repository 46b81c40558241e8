//! A [`WaitSet`] blocks a thread until a message or a request arrives. Another thread can end the wait early through
//! the set's [`GuardCondition`].

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};
use std::time::Duration;

use r2r_rcl as sys;

use super::{GenericSubscription, Node, Result, Service, allocator, check, log_failure, slice};

/// Fast DDS keeps a timeout's seconds in an `i32`, so a longer timeout (over 68 years) could wrap round to zero.
const MAX_TIMEOUT: Duration = Duration::from_secs(i32::MAX as u64 - 1);

/// Waits on subscriptions and services, and on a [`GuardCondition`] of its own.
pub struct WaitSet {
    handle: sys::rcl_wait_set_t,
    guard: Arc<GuardCondition>,
}

// SAFETY: the handle is tied to no thread.
unsafe impl Send for WaitSet {}

/// Wakes a [`WaitSet`] from any thread.
pub struct GuardCondition {
    handle: UnsafeCell<sys::rcl_guard_condition_t>,
    node: Arc<Node>,
}

// SAFETY: rcl allows a guard condition to be triggered from any thread, which is its purpose.
unsafe impl Send for GuardCondition {}
// SAFETY: as above.
unsafe impl Sync for GuardCondition {}

impl WaitSet {
    /// Creates a wait set. The subscriptions and services to wait on are given to each call of [`Self::wait`].
    pub fn new(node: &Arc<Node>) -> Result<Self> {
        // SAFETY: both handles are zero-initialised, and the guard keeps the context alive.
        unsafe {
            let mut guard = sys::rcl_get_zero_initialized_guard_condition();
            let options = sys::rcl_guard_condition_get_default_options();
            check(sys::rcl_guard_condition_init(&mut guard, node.context(), options))?;
            let guard = Arc::new(GuardCondition { handle: UnsafeCell::new(guard), node: node.clone() });
            let mut handle = sys::rcl_get_zero_initialized_wait_set();
            check(sys::rcl_wait_set_init(&mut handle, 0, 1, 0, 0, 0, 0, guard.node.context(), allocator()))?;
            Ok(Self { handle, guard })
        }
    }

    /// The guard condition that wakes this wait set. The reference is weak, so that another thread that holds it does
    /// not keep the node alive after the waiting thread has finished.
    pub fn guard_condition(&self) -> Weak<GuardCondition> {
        Arc::downgrade(&self.guard)
    }

    /// Blocks until a subscription or a service has something to take, the guard condition is triggered, or the
    /// timeout passes. A timeout is not an error. Marks the subscriptions and services that are ready, so that their
    /// `take` methods ask the middleware.
    pub fn wait(
        &mut self,
        subscriptions: &[&GenericSubscription],
        services: &[&Service],
        timeout: Duration,
    ) -> Result<()> {
        let set = &mut self.handle;
        // SAFETY: all that is added outlives this call, and the set is cleared before it is used
        // again. After the wait, each array has an entry for each entity, null unless that is ready.
        unsafe {
            if set.size_of_subscriptions != subscriptions.len() || set.size_of_services != services.len() {
                check(sys::rcl_wait_set_resize(set, subscriptions.len(), 1, 0, 0, services.len(), 0))?;
            }
            check(sys::rcl_wait_set_clear(set))?;
            check(sys::rcl_wait_set_add_guard_condition(set, self.guard.handle.get(), null_mut()))?;
            for subscription in subscriptions {
                check(sys::rcl_wait_set_add_subscription(set, &subscription.handle, null_mut()))?;
            }
            for service in services {
                check(sys::rcl_wait_set_add_service(set, &service.handle, null_mut()))?;
            }
            let code = sys::rcl_wait(set, timeout.min(MAX_TIMEOUT).as_nanos() as i64);
            if code == sys::RCL_RET_TIMEOUT as i32 {
                return Ok(());
            }
            check(code)?;
            for (subscription, entry) in subscriptions.iter().zip(slice(set.subscriptions, subscriptions.len())) {
                subscription.is_ready.set(!entry.is_null());
            }
            for (service, entry) in services.iter().zip(slice(set.services, services.len())) {
                service.is_ready.set(!entry.is_null());
            }
        }
        Ok(())
    }
}

impl Drop for WaitSet {
    fn drop(&mut self) {
        // SAFETY: `new` initialised the handle.
        log_failure(unsafe { sys::rcl_wait_set_fini(&mut self.handle) });
    }
}

impl GuardCondition {
    /// Ends the current wait. If no thread is waiting, the next wait returns at once.
    pub fn trigger(&self) {
        // SAFETY: `WaitSet::new` initialised the handle.
        log_failure(unsafe { sys::rcl_trigger_guard_condition(self.handle.get()) });
    }
}

impl Drop for GuardCondition {
    fn drop(&mut self) {
        // SAFETY: `WaitSet::new` initialised the handle, and the wait set has been finalised.
        log_failure(unsafe { sys::rcl_guard_condition_fini(self.handle.get_mut()) });
    }
}
