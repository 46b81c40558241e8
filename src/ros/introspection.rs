//! The fields of a message type, from its C introspection library.
#![allow(unsafe_code)]

use r2r_rcl as rcl;

use super::arguments::{slice, string};
use super::cdr::{Field, Kind, Repeat};

/// `None` for a type that was not installed when lookout was built.
pub fn fields_of(type_name: &str) -> Option<Vec<Field>> {
    let support = r2r::WrappedNativeMsgUntyped::new_from(type_name).ok()?.ts;
    // SAFETY: `support` is a type support's static handle. Its function returns null, or the static
    // handle of the type support that is named.
    unsafe { Some(fields(support.func?(support, c"rosidl_typesupport_introspection_c".as_ptr()).as_ref()?)) }
}

/// # Safety
/// `handle` is of the C introspection type support.
unsafe fn fields(handle: &rcl::rosidl_message_type_support_t) -> Vec<Field> {
    // SAFETY: such a handle's data is a static table of members, whose names are C strings, and in
    // which each member that is a message has a handle of the same kind.
    unsafe {
        let table = &*handle.data.cast::<rcl::rosidl_typesupport_introspection_c__MessageMembers>();
        let field = |member: &rcl::rosidl_typesupport_introspection_c__MessageMember| Field {
            name: string(member.name_),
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
                18 => member.members_.as_ref().map_or(Kind::Unsupported, |nested| Kind::Message(fields(nested))),
                _ => Kind::Unsupported,
            },
            repeat: match (member.is_array_, member.array_size_, member.is_upper_bound_) {
                (false, ..) => Repeat::Once,
                (true, size @ 1.., false) => Repeat::Fixed(size),
                (true, ..) => Repeat::Sequence,
            },
        };
        slice(table.members_, table.member_count_ as usize).iter().map(field).collect()
    }
}
