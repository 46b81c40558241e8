//! The process's `--ros-args`, read through rcl itself.
//!
//! r2r panics on bad arguments, cannot resolve a remapped name, and silently skips parameter
//! sections such as `/**/lookout`, which could be the one that holds `access.forbidden`.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};

use anyhow::bail;
use globset::GlobBuilder;
use r2r_rcl as rcl;
use serde_json::{Value, json};

unsafe extern "C" {
    /// From `rcl/remap.h`, which `r2r_rcl` does not bind.
    fn rcl_remap_topic_name(
        local: *const rcl::rcl_arguments_t,
        global: *const rcl::rcl_arguments_t,
        topic: *const c_char,
        node_name: *const c_char,
        node_namespace: *const c_char,
        allocator: rcl::rcl_allocator_t,
        output: *mut *mut c_char,
    ) -> rcl::rcl_ret_t;
}

/// Parsed arguments.
pub struct Arguments(rcl::rcl_arguments_t);

// SAFETY: the arguments are plain heap data that this value owns, tied to no thread.
unsafe impl Send for Arguments {}

impl Arguments {
    pub fn parse() -> anyhow::Result<Self> {
        let words = std::env::args_os().map(|word| CString::new(word.into_vec())).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        // SAFETY: `pointers` holds that many C strings, which outlive the call; rcl copies what it
        // keeps. Its error string always ends in a NUL.
        unsafe {
            let mut parsed = rcl::rcl_get_zero_initialized_arguments();
            if rcl::rcl_parse_arguments(
                pointers.len() as _,
                pointers.as_ptr(),
                rcl::rcutils_get_default_allocator(),
                &mut parsed,
            ) != 0
            {
                let error = string(rcl::rcutils_get_error_string().str_.as_ptr());
                bail!("bad ROS arguments: {}", error.split(", at /").next().unwrap_or_default());
            }
            Ok(Self(parsed))
        }
    }

    /// What an absolute topic name becomes for this node.
    pub fn remap(&self, topic: &str, node_name: &str, namespace: &str) -> String {
        let [Ok(c_topic), Ok(name), Ok(namespace)] = [topic, node_name, namespace].map(CString::new) else {
            return topic.into();
        };
        // SAFETY: all strings outlive the call. rcl leaves `output` null or allocates a C string
        // with the given allocator, which then frees it.
        unsafe {
            let (allocator, mut output) = (rcl::rcutils_get_default_allocator(), null_mut());
            rcl_remap_topic_name(
                null(),
                &self.0,
                c_topic.as_ptr(),
                name.as_ptr(),
                namespace.as_ptr(),
                allocator,
                &mut output,
            );
            if output.is_null() {
                return topic.into();
            }
            let remapped = string(output);
            allocator.deallocate.inspect(|free| free(output.cast(), allocator.state));
            remapped
        }
    }

    /// The parameters of every section that matches the node, later sections over earlier ones.
    pub fn parameters(&self, full_name: &str) -> BTreeMap<String, Value> {
        let mut values = BTreeMap::new();
        // SAFETY: rcl leaves `all` null or gives a copy whose arrays have the stated lengths. It is
        // freed once, after everything has been copied out of it.
        unsafe {
            let mut all = null_mut();
            rcl::rcl_arguments_get_param_overrides(&self.0, &mut all);
            let Some(sections) = all.as_ref() else { return values };
            for (&pattern, section) in
                slice(sections.node_names, sections.num_nodes).iter().zip(slice(sections.params, sections.num_nodes))
            {
                if names_node(&string(pattern), full_name) {
                    let names = slice(section.parameter_names, section.num_params).iter().map(|&name| string(name));
                    values.extend(
                        names.zip(slice(section.parameter_values, section.num_params).iter().map(|value| plain(value))),
                    );
                }
            }
            rcl::rcl_yaml_node_struct_fini(all);
        }
        values
    }
}

impl Drop for Arguments {
    fn drop(&mut self) {
        // SAFETY: `parse` made a value only of arguments that rcl had initialised.
        unsafe { rcl::rcl_arguments_fini(&mut self.0) };
    }
}

/// The level that `--log-level` gives a logger, once the context exists: 10 is debug, 50 fatal.
pub fn log_level(logger: &str) -> i32 {
    let name = CString::new(logger).unwrap_or_default();
    // SAFETY: the name is a C string that outlives the call.
    unsafe { rcl::rcutils_logging_get_logger_effective_level(name.as_ptr()) }
}

/// As in rclcpp, `*` is one word and `**` any number. A bare name also matches in any namespace.
fn names_node(pattern: &str, full_name: &str) -> bool {
    let absolute = if pattern.starts_with('/') { pattern.to_owned() } else { format!("/**/{pattern}") };
    GlobBuilder::new(&absolute)
        .literal_separator(true)
        .build()
        .is_ok_and(|glob| glob.compile_matcher().is_match(full_name))
}

/// # Safety
/// Each pointer of `variant` is null or valid.
unsafe fn plain(variant: &rcl::rcl_variant_t) -> Value {
    // SAFETY: by the caller's word; and rcl's arrays have their stated sizes.
    unsafe {
        // JSON has no NaN, and null would pass for "not set".
        let number = |number: &f64| if number.is_finite() { json!(number) } else { json!(number.to_string()) };
        None.or_else(|| variant.bool_value.as_ref().map(|value| json!(value)))
            .or_else(|| variant.integer_value.as_ref().map(|value| json!(value)))
            .or_else(|| variant.double_value.as_ref().map(number))
            .or_else(|| variant.string_value.as_ref().map(|_| json!(string(variant.string_value))))
            .or_else(|| variant.bool_array_value.as_ref().map(|array| json!(slice(array.values, array.size))))
            .or_else(|| variant.integer_array_value.as_ref().map(|array| json!(slice(array.values, array.size))))
            .or_else(|| variant.double_array_value.as_ref().map(|array| json!(slice(array.values, array.size))))
            .or_else(|| {
                variant
                    .string_array_value
                    .as_ref()
                    .map(|array| slice(array.data, array.size).iter().map(|&item| string(item)).collect())
            })
            .unwrap_or_default()
    }
}

/// # Safety
/// `start` is null, or points to `length` values that outlive the slice.
pub(super) unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: by the caller's word.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

/// # Safety
/// `text` points to a C string.
pub(super) unsafe fn string(text: *const c_char) -> String {
    // SAFETY: by the caller's word.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::names_node;

    #[test]
    fn sections_match_as_in_rclcpp() {
        for pattern in
            ["/**", "**", "/**/lookout", "/*/lookout", "/robot/*", "/robot/lookout", "robot/lookout", "lookout"]
        {
            assert!(names_node(pattern, "/robot/lookout"), "{pattern}");
        }
        for pattern in ["/*", "/lookout", "/other/**", "/**/amcl", "out"] {
            assert!(!names_node(pattern, "/robot/lookout"), "{pattern}");
        }
    }
}
