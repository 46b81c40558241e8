//! Loads message and service types by name, from the shared libraries of the sourced ROS packages.
//!
//! ROS describes a type with a "type support" handle, which rcl needs in order to create an endpoint. [`fields_of`]
//! lists a type's fields from that handle, and [`NativeMessage`] holds a message as the C struct that it describes.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};

use bytes::Bytes;
use libloading::Library;
use lookout_cdr::json::{Field, Kind, Repeat};
use parking_lot::Mutex;
use r2r_rcl as sys;

use super::topics::SerializedMessage;
use super::{RclError, Result, check, slice, string};

type Members = sys::rosidl_typesupport_introspection_c__MessageMembers;
type Member = sys::rosidl_typesupport_introspection_c__MessageMember;

const INTROSPECTION: &CStr = c"rosidl_typesupport_introspection_c";
/// The implementations of type support that a middleware may ask for. Cyclone DDS uses the first. Fast DDS, Zenoh and
/// Connext use the second.
const IMPLEMENTATIONS: [&CStr; 2] = [INTROSPECTION, c"rosidl_typesupport_fastrtps_c"];

/// The type support library of each package that has been loaded. A library is never unloaded, so its data lives as
/// long as the process.
static LIBRARIES: Mutex<BTreeMap<String, Library>> = Mutex::new(BTreeMap::new());

pub(crate) fn message_type(name: &str) -> Result<&'static sys::rosidl_message_type_support_t> {
    // SAFETY: that is what a function of this name returns, and the dispatcher is the handle's own.
    unsafe { load("message", name, |support: &sys::rosidl_message_type_support_t| support.func) }
}

pub(crate) fn service_type(name: &str) -> Result<&'static sys::rosidl_service_type_support_t> {
    // SAFETY: that is what a function of this name returns, and the dispatcher is the handle's own.
    unsafe { load("service", name, |support: &sys::rosidl_service_type_support_t| support.func) }
}

/// The function in a type support handle that looks up one of [`IMPLEMENTATIONS`] by name. It returns null if the
/// type was built without that implementation.
type Dispatcher<T> = unsafe extern "C" fn(*const T, *const c_char) -> *const T;

/// Loads the type support of the type `name`. `category` is `message` or `service`.
///
/// A type's dispatcher loads each implementation on first use, and stores it in a static table without taking a lock.
/// Both we and the middleware call the dispatcher from many threads. To avoid a race, this function makes the first
/// call for each implementation while it holds our lock, so that every later call only reads the table.
///
/// # Safety
/// `T` is the type support struct of the category, and `dispatcher_of` returns its `func`.
unsafe fn load<T>(category: &str, name: &str, dispatcher_of: fn(&T) -> Option<Dispatcher<T>>) -> Result<&'static T> {
    // The name may come from the network, and becomes part of a file name. Allow only plain words, so that it
    // cannot be a path to some other library.
    let is_word =
        |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let words: Vec<_> = name.split('/').collect();
    if words.len() != 3 || !words.iter().all(is_word) {
        return Err(RclError(format!("{name:?} is not the name of a ROS type, such as std_msgs/msg/String")));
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
                // A missing implementation sets rcl's error. Clear it: that only matters if the middleware asks for it.
                sys::rcutils_reset_error();
            }
        }
        Ok(support)
    }
}

/// The introspection table of a message type, which gives its size and the type and offset of each field.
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

/// The fields of an installed message type, such as `sensor_msgs/msg/Image`, in the order in which they are serialised.
pub fn fields_of(name: &str) -> Result<Vec<Field>> {
    Ok(fields(members_of(message_type(name)?)?))
}

fn fields(table: &'static Members) -> Vec<Field> {
    // SAFETY: the table has its stated length.
    unsafe { slice(table.members_, table.member_count_ as usize) }.iter().map(to_field).collect()
}

fn to_field(member: &'static Member) -> Field {
    // SAFETY: a member's name is a static C string.
    let name = unsafe { string(member.name_) };
    // The type ids are those of `rosidl_typesupport_introspection_c/field_types.h`.
    let kind = match member.type_id_ {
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
    };
    let repeat = if !member.is_array_ {
        Repeat::Once
    } else if member.array_size_ > 0 && !member.is_upper_bound_ {
        Repeat::Fixed(member.array_size_)
    } else {
        Repeat::Sequence
    };
    Field { name, kind, repeat }
}

/// Whether the field is a `uint8[]`, with neither a fixed size nor an upper bound.
fn is_unbounded_bytes(member: &Member) -> bool {
    const UINT8_TYPE_ID: u8 = 8;
    member.type_id_ == UINT8_TYPE_ID && member.is_array_ && member.array_size_ == 0
}

/// A message as the C struct that ROS generates for its type. rcl's services accept no other form, and taking a large
/// message in this form saves a copy.
pub(crate) struct NativeMessage {
    support: &'static sys::rosidl_message_type_support_t,
    members: &'static Members,
    /// The struct's memory. It is made of `u128`s for their alignment, which is enough for any field.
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
        // Fast DDS skips over the padding between fields, which leaves those bytes of a new buffer uninitialised.
        // So serialise once to size the buffer, zero it, and serialise again. This is cheap, because `split` takes
        // the large field out first.
        self.serialize_into(&mut cdr)?;
        cdr.fill_with_zeros();
        self.serialize_into(&mut cdr)?;
        Ok(Bytes::from_owner(cdr))
    }

    fn serialize_into(&self, cdr: &mut SerializedMessage) -> Result<()> {
        // SAFETY: the struct is initialised and of this type. The buffer grows through its allocator.
        check(unsafe { sys::rmw_serialize(self.memory.as_ptr().cast(), self.support, &mut cdr.0) })
    }

    /// Returns the serialised message with one `uint8[]` field left empty, and that field's bytes without copying them.
    pub fn split(mut self, field: &str) -> Result<(Bytes, Bytes)> {
        // SAFETY: the table has its stated length, and a member's name is a static C string.
        let member = unsafe {
            let members = slice(self.members.members_, self.members.member_count_ as usize);
            members.iter().find(|member| string(member.name_) == field)
        };
        let offset = match member {
            Some(member) if is_unbounded_bytes(member) => member.offset_,
            _ => return Err(RclError(format!("the message has no uint8[] field named {field}"))),
        };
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

/// The bytes of one field of a message. It owns the message, so that the bytes stay valid.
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
