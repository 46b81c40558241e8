//! Parses a command line with rcl. [`RosArguments`] holds the result: the remapping rules, the parameters, and the
//! words that rcl did not use.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};

use r2r_rcl as sys;
use serde_json::{Value, json};

use super::{GLOBAL_SETUP, RclError, Result, allocator, c_string, check, log_failure, slice, string};

unsafe extern "C" {
    /// From `rcl/remap.h`, which `r2r_rcl` does not bind.
    fn rcl_remap_topic_name(
        local: *const sys::rcl_arguments_t,
        global: *const sys::rcl_arguments_t,
        topic: *const c_char,
        node_name: *const c_char,
        node_namespace: *const c_char,
        allocator: sys::rcl_allocator_t,
        output: *mut *mut c_char,
    ) -> sys::rcl_ret_t;
}

/// A program's command line, together with what rcl parsed from its `--ros-args` sections.
pub struct RosArguments {
    words: Vec<CString>,
    parsed: sys::rcl_arguments_t,
}

// SAFETY: the parsed arguments are heap data that this value owns, and never changes.
unsafe impl Send for RosArguments {}
// SAFETY: as above.
unsafe impl Sync for RosArguments {}

impl RosArguments {
    /// Parses a command line, whose first word is the program's name, and reads the parameter files that it names.
    /// A word that ROS does not know is not an error: see [`Self::unknown`].
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Self> {
        // Turn off ROS's log file. lookout does not write to it, and the node would fail to start on a machine where
        // the log folder cannot be created.
        let words = words.into_iter().chain(["--ros-args", "--disable-external-lib-logs"].map(OsString::from));
        let words = words.map(|word| CString::new(word.into_vec())).collect::<std::result::Result<Vec<_>, _>>();
        let words = words.map_err(|error| RclError(error.to_string()))?;
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let _setup = GLOBAL_SETUP.lock();
        // SAFETY: `pointers` holds that many C strings, which outlive the call. rcl copies what it keeps.
        let parsed = unsafe {
            let mut parsed = sys::rcl_get_zero_initialized_arguments();
            check(sys::rcl_parse_arguments(pointers.len() as _, pointers.as_ptr(), allocator(), &mut parsed))?;
            parsed
        };
        Ok(Self { words, parsed })
    }

    /// The words as a C `argv`. The pointers are valid for as long as `self` is.
    pub(crate) fn pointers(&self) -> Vec<*const c_char> {
        self.words.iter().map(|word| word.as_ptr()).collect()
    }

    /// The words after `--ros-args` that mean nothing to ROS.
    pub fn unknown(&self) -> Vec<String> {
        // SAFETY: the two functions belong together.
        unsafe { self.words_at(sys::rcl_arguments_get_count_unparsed_ros, sys::rcl_arguments_get_unparsed_ros) }
    }

    /// The words outside any `--ros-args` section, starting with the program's name.
    pub fn not_for_ros(&self) -> Vec<String> {
        // SAFETY: the two functions belong together.
        unsafe { self.words_at(sys::rcl_arguments_get_count_unparsed, sys::rcl_arguments_get_unparsed) }
    }

    /// The words at the indices that rcl lists.
    ///
    /// # Safety
    /// `list` allocates as many indices as `count` returns.
    unsafe fn words_at(
        &self,
        count: unsafe extern "C" fn(*const sys::rcl_arguments_t) -> i32,
        list: unsafe extern "C" fn(*const sys::rcl_arguments_t, sys::rcl_allocator_t, *mut *mut i32) -> sys::rcl_ret_t,
    ) -> Vec<String> {
        let mut indices = null_mut();
        // SAFETY: the indices stay null or are allocated, and are freed once after they are read.
        unsafe {
            log_failure(list(&self.parsed, allocator(), &mut indices));
            let listed = slice(indices, count(&self.parsed).max(0) as usize);
            let words = listed.iter().map(|&index| self.words[index as usize].to_string_lossy().into_owned()).collect();
            free(indices.cast());
            words
        }
    }

    /// Applies the remapping rules to an absolute topic name, for the node with this name and namespace.
    /// Returns the topic unchanged if no rule matches, or if the rules cannot be applied.
    pub fn remap(&self, topic: &str, node_name: &str, namespace: &str) -> String {
        let [Ok(c_topic), Ok(name), Ok(namespace)] = [topic, node_name, namespace].map(c_string) else {
            return topic.into();
        };
        let mut output = null_mut();
        // SAFETY: all strings outlive the call. `output` stays null or is allocated, and is freed once.
        unsafe {
            let (topic, name, namespace) = (c_topic.as_ptr(), name.as_ptr(), namespace.as_ptr());
            log_failure(rcl_remap_topic_name(null(), &self.parsed, topic, name, namespace, allocator(), &mut output));
            let remapped = string(if output.is_null() { topic } else { output });
            free(output.cast());
            remapped
        }
    }

    /// The parameters from files and from `-p`, in sections, in the order in which they apply. Each section is a
    /// pattern for the nodes that it applies to, such as `/**`, and the values by parameter name.
    pub fn parameter_sections(&self) -> Vec<(String, BTreeMap<String, Value>)> {
        let mut all = null_mut();
        // SAFETY: `all` stays null or is a copy whose arrays have the stated lengths. It is freed
        // once, after everything has been copied out of it.
        unsafe {
            log_failure(sys::rcl_arguments_get_param_overrides(&self.parsed, &mut all));
            let Some(overrides) = all.as_ref() else { return Vec::new() };
            let patterns = slice(overrides.node_names, overrides.num_nodes);
            let mut sections = Vec::new();
            for (&pattern, given) in patterns.iter().zip(slice(overrides.params, overrides.num_nodes)) {
                let names = slice(given.parameter_names, given.num_params).iter().map(|&name| string(name));
                let values = slice(given.parameter_values, given.num_params).iter().map(|value| to_json(value));
                sections.push((string(pattern), names.zip(values).collect()));
            }
            sys::rcl_yaml_node_struct_fini(all);
            sections
        }
    }
}

impl Drop for RosArguments {
    fn drop(&mut self) {
        // SAFETY: `parse` makes a value only of arguments that rcl has initialised.
        log_failure(unsafe { sys::rcl_arguments_fini(&mut self.parsed) });
    }
}

/// Frees memory that rcl allocated for us.
///
/// # Safety
/// `pointer` is null, or came from the default allocator and is not used again.
unsafe fn free(pointer: *mut std::ffi::c_void) {
    let allocator = allocator();
    if let Some(deallocate) = allocator.deallocate {
        // SAFETY: as the caller guarantees.
        unsafe { deallocate(pointer, allocator.state) };
    }
}

/// Converts a parameter's value. rcl sets the one pointer of `variant` that matches the value's type.
///
/// # Safety
/// Each pointer of `variant` is null or valid.
unsafe fn to_json(variant: &sys::rcl_variant_t) -> Value {
    // SAFETY: as the caller guarantees, and rcl's arrays have their stated sizes.
    unsafe {
        if let Some(flag) = variant.bool_value.as_ref() {
            json!(flag)
        } else if let Some(integer) = variant.integer_value.as_ref() {
            json!(integer)
        } else if let Some(&number) = variant.double_value.as_ref() {
            float_to_json(number)
        } else if !variant.string_value.is_null() {
            json!(string(variant.string_value))
        } else if let Some(array) = variant.bool_array_value.as_ref() {
            json!(slice(array.values, array.size))
        } else if let Some(array) = variant.integer_array_value.as_ref() {
            json!(slice(array.values, array.size))
        } else if let Some(array) = variant.double_array_value.as_ref() {
            slice(array.values, array.size).iter().copied().map(float_to_json).collect()
        } else if let Some(array) = variant.string_array_value.as_ref() {
            slice(array.data, array.size).iter().map(|&item| string(item)).collect()
        } else {
            Value::Null
        }
    }
}

/// JSON has no NaN or infinity. `json!` would turn them into null, which reads as "not set", so they become text.
fn float_to_json(number: f64) -> Value {
    if number.is_finite() { json!(number) } else { json!(number.to_string()) }
}
