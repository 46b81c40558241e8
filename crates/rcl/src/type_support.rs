//! Message and service types, loaded by name from the libraries of the sourced packages.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};

use bytes::Bytes;
use libloading::Library;
use parking_lot::Mutex;
use r2r_rcl as sys;

use super::topics::SerializedMessage;
use super::{RclError, Result, check, slice, string};
use lookout_cdr::json::{Field, Kind, Repeat};

type Members = sys::rosidl_typesupport_introspection_c__MessageMembers;

const INTROSPECTION: &CStr = c"rosidl_typesupport_introspection_c";
/// What Cyclone asks a type for, and what Fast DDS, Zenoh and Connext do.
const IMPLEMENTATIONS: [&CStr; 2] = [INTROSPECTION, c"rosidl_typesupport_fastrtps_c"];

/// By package. A library is never unloaded, so what it holds lives as long as the process.
static LIBRARIES: Mutex<BTreeMap<String, Library>> = Mutex::new(BTreeMap::new());

pub(crate) fn message_type(name: &str) -> Result<&'static sys::rosidl_message_type_support_t> {
    // SAFETY: that is what a function of this name returns, and the dispatcher is the handle's own.
    unsafe { load("message", name, |support: &sys::rosidl_message_type_support_t| support.func) }
}

pub(crate) fn service_type(name: &str) -> Result<&'static sys::rosidl_service_type_support_t> {
    // SAFETY: that is what a function of this name returns, and the dispatcher is the handle's own.
    unsafe { load("service", name, |support: &sys::rosidl_service_type_support_t| support.func) }
}

/// Gives the implementation of a type that has this name, or null.
type Dispatcher<T> = unsafe extern "C" fn(*const T, *const c_char) -> *const T;

/// A type's dispatcher loads each implementation on first use, and stores it in a static table
/// without a lock. It is called from many threads, by the middleware too. So that first use happens
/// here, under the lock, and every later call only reads the table.
///
/// # Safety
/// `T` is the type support struct of the category, and `dispatcher_of` returns its `func`.
unsafe fn load<T>(category: &str, name: &str, dispatcher_of: fn(&T) -> Option<Dispatcher<T>>) -> Result<&'static T> {
    // The name comes off the network, and must not lead to any library but a package's own.
    let is_word =
        |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let words: Vec<_> = name.split('/').collect();
    if words.len() != 3 || !words.iter().all(is_word) {
        return Err(RclError(format!("{name:?} is not the name of a ROS type")));
    }
    let package = words[0];
    let missing = |error: libloading::Error| {
        tracing::debug!("cannot load {name}: {error:?}");
        RclError(format!("the type {name} is not installed; source the package {package}, and start lookout again"))
    };
    let symbol = format!("rosidl_typesupport_c__get_{category}_type_support_handle__{}", words.join("__"));
    let mut libraries = LIBRARIES.lock();
    // SAFETY: the library is one that rosidl generated. Its function takes nothing, and returns static data.
    unsafe {
        if !libraries.contains_key(package) {
            let file = libloading::library_filename(format!("{package}__rosidl_typesupport_c"));
            libraries.insert(package.to_owned(), Library::new(file).map_err(missing)?);
        }
        let get = libraries[package].get::<unsafe extern "C" fn() -> *const T>(symbol.as_bytes()).map_err(missing)?;
        let support = get().as_ref().ok_or_else(|| RclError(format!("the type {name} has no type support")))?;
        if let Some(dispatch) = dispatcher_of(support) {
            for implementation in IMPLEMENTATIONS {
                dispatch(support, implementation.as_ptr());
                // One that is not installed leaves an error. It matters only if it is asked for later.
                sys::rcutils_reset_error();
            }
        }
        Ok(support)
    }
}

fn members_of(support: &'static sys::rosidl_message_type_support_t) -> Result<&'static Members> {
    // SAFETY: the handle's function returns null, or the static handle of the type support that is
    // named. After `load`, it writes nothing. The data of an introspection handle is a static table of members.
    let members = unsafe {
        let handle = support.func.map(|get| get(support, INTROSPECTION.as_ptr()));
        let members = handle.and_then(|handle| handle.as_ref()?.data.cast::<Members>().as_ref());
        sys::rcutils_reset_error();
        members
    };
    members.ok_or_else(|| RclError("the type was built without introspection".into()))
}

/// The fields of a message type.
pub fn fields_of(name: &str) -> Result<Vec<Field>> {
    Ok(fields(members_of(message_type(name)?)?))
}

fn fields(table: &'static Members) -> Vec<Field> {
    let field = |member: &sys::rosidl_typesupport_introspection_c__MessageMember| Field {
        // SAFETY: a member's name is a static C string.
        name: unsafe { string(member.name_) },
        // The numbers of `rosidl_typesupport_introspection_c/field_types.h`.
        kind: match member.type_id_ {
            1 => Kind::F32,
            2 => Kind::F64,
            6 => Kind::Bool,
            4 | 7 | 8 => Kind::Unsigned(1),
            9 => Kind::Signed(1),
            10 => Kind::Unsigned(2),
            11 => Kind::Signed(2),
            12 => Kind::Unsigned(4),
            13 => Kind::Signed(4),
            14 => Kind::Unsigned(8),
            15 => Kind::Signed(8),
            16 => Kind::Text,
            // SAFETY: a member that is a message has a static introspection handle of its own.
            18 => Kind::Message(fields(unsafe { &*(*member.members_).data.cast::<Members>() })),
            _ => Kind::Unsupported,
        },
        repeat: match (member.is_array_, member.array_size_, member.is_upper_bound_) {
            (false, ..) => Repeat::Once,
            (true, size @ 1.., false) => Repeat::Fixed(size),
            (true, ..) => Repeat::Sequence,
        },
    };
    // SAFETY: the table has its stated length.
    unsafe { slice(table.members_, table.member_count_ as usize) }.iter().map(field).collect()
}

/// A message as a C struct. Services take no other form, and large messages are copied less in it.
pub(crate) struct NativeMessage {
    support: &'static sys::rosidl_message_type_support_t,
    members: &'static Members,
    /// No field is aligned more strictly than this.
    memory: Vec<u128>,
}

impl NativeMessage {
    pub fn new(support: &'static sys::rosidl_message_type_support_t) -> Result<Self> {
        let members = members_of(support)?;
        let mut memory = vec![0; members.size_of_.div_ceil(size_of::<u128>())];
        if let Some(init) = members.init_function {
            let all = sys::rosidl_runtime_c__message_initialization::ROSIDL_RUNTIME_C_MSG_INIT_ALL;
            // SAFETY: the memory has the struct's size and alignment.
            unsafe { init(memory.as_mut_ptr().cast(), all) };
        }
        Ok(Self { support, members, memory })
    }

    pub fn from_cdr(support: &'static sys::rosidl_message_type_support_t, cdr: &[u8]) -> Result<Self> {
        let mut message = Self::new(support)?;
        // SAFETY: the struct is initialised and of this type. The bytes are only read.
        check(unsafe { sys::rmw_deserialize(&SerializedMessage::borrowing(cdr), support, message.as_mut_ptr()) })?;
        Ok(message)
    }

    pub fn to_cdr(&self) -> Result<Bytes> {
        let mut cdr = SerializedMessage::new();
        // SAFETY: the struct is initialised and of this type. The buffer grows through its allocator.
        check(unsafe { sys::rmw_serialize(self.memory.as_ptr().cast(), self.support, &mut cdr.0) })?;
        Ok(Bytes::from_owner(cdr))
    }

    /// The message with one `uint8[]` field left empty, and that field's bytes, which are not copied.
    pub fn split(mut self, field: &str) -> Result<(Bytes, Bytes)> {
        // SAFETY: the table has its stated length, and a member's name is a static C string.
        let member = unsafe {
            let members = slice(self.members.members_, self.members.member_count_ as usize);
            members.iter().find(|member| string(member.name_) == field)
        };
        let member = member.filter(|member| member.type_id_ == 8 && member.is_array_ && member.array_size_ == 0);
        let offset = member.ok_or_else(|| RclError(format!("the message has no bytes named {field}")))?.offset_;
        // SAFETY: the struct has a sequence of bytes at that offset. Its size is put back before
        // anything else sees it. Its buffer lives until the message is dropped.
        unsafe {
            let sequence = self.as_mut_ptr().byte_add(offset as usize).cast::<sys::rosidl_runtime_c__uint8__Sequence>();
            let length = std::mem::take(&mut (*sequence).size);
            let rest = self.to_cdr();
            (*sequence).size = length;
            Ok((rest?, Bytes::from_owner(ByteField { start: (*sequence).data, length, _message: self })))
        }
    }

    pub fn as_mut_ptr(&mut self) -> *mut c_void {
        self.memory.as_mut_ptr().cast()
    }
}

impl Drop for NativeMessage {
    fn drop(&mut self) {
        if let Some(fini) = self.members.fini_function {
            // SAFETY: `new` initialised the struct.
            unsafe { fini(self.as_mut_ptr()) };
        }
    }
}

/// Bytes inside a message, which is kept alive for them.
struct ByteField {
    start: *const u8,
    length: usize,
    _message: NativeMessage,
}

// SAFETY: the message is heap memory that this value alone owns, and its type support is static.
unsafe impl Send for ByteField {}

impl AsRef<[u8]> for ByteField {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the bytes live unchanged for as long as the message.
        unsafe { slice(self.start, self.length) }
    }
}
