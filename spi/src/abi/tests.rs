//! ABI 1 in numbers. A failure here means that released connectors would break.

use std::mem::{align_of, offset_of, size_of};

use super::*;

/// The pattern names every field, so that one added in the padding is noticed too.
macro_rules! assert_layouts {
    ($($name:ident: $size:literal { $($field:ident: $offset:literal),* })*) => {$(
        let _ = |$name { $($field: _),* }: $name| ();
        let found = (size_of::<$name>(), align_of::<$name>(), [$(offset_of!($name, $field)),*]);
        assert_eq!(found, ($size, 8, [$($offset),*]), stringify!($name));
    )*};
}

#[test]
fn every_struct_keeps_its_size_and_offsets() {
    assert_layouts! {
        HostLink: 32 { services: 0, heap: 8, instance: 16, loader: 24 }
        Services: 128 { heap: 0, handles: 32, logs: 72, shared: 120 }
        HeapTable: 32 { allocate: 0, allocate_zeroed: 8, free: 16, resize: 24 }
        HandleTable: 40 { adopt: 0, duplicate: 8, receive: 16, release: 24, owner: 32 }
        LogTable: 48 { max_level: 0, enabled: 8, event: 16, open_span: 24, record: 32, close_span: 40 }
        ConnectorTable: 48 { open: 0, init: 8, run_hook: 16, exercise: 24, describe: 32, make: 40 }
        Contents: 72 { hooks: 0, exports: 32, exercises: 64 }
        HookEntry: 24 { order: 0, name: 8 }
        Object: 32 { data: 0, table: 8, signatures: 16, header: 24 }
        HandleHeader: 16 { methods: 0, is_revoked: 8 }
        Table: 32 { data: 0, methods: 8, signatures: 16, count: 24 }
        NewObject: 64 { data: 0, drop: 8, methods: 16, interface: 24, made: 40 }
        Place: 24 { file: 0, line: 16 }
        Definition: 72 { name: 0, is_interface: 32, members: 40 }
        Member: 40 { text: 0, layout: 32 }
        LogSite: 112 { level: 0, is_span: 1, name: 8, target: 24, module: 40, place: 56, fields: 80 }
        Addition: 32 { index: 0, signature: 8, data: 16, free: 24 }
        WriteBack: 16 { target: 0, store: 8 }
        RawTask: 24 { data: 0, poll: 8, free: 16 }
        Poller: 24 { is_linked: 0, context: 8, link: 16 }
        WeakWaker: 48 { hold: 0, slot: 24, wake: 32, release: 40 }
        WeakHold: 24 { side: 0, pass: 8, release: 16 }
        // This one may grow, at its end.
        Additions: 128 {
            size: 0, spi_version: 8, retire_threads: 24, weak_hold: 32, fork_generation: 40, schedule_hook: 48,
            is_thread_ending: 56, set_flush: 64, begin_call: 72, end_call: 80, hand_over: 88, handed_over: 96,
            sibling_symbol: 104, give_descriptor: 112, take_descriptor: 120
        }
    }
    assert_eq!(
        (
            size_of::<InstanceRef>(),
            size_of::<RSlice<'_, u8>>(),
            size_of::<ROption<Object>>()
        ),
        (8, 16, 40)
    );
    assert_eq!(
        (
            size_of::<RResult<Contents, RString>>(),
            size_of::<RResult<Object, RString>>()
        ),
        (80, 40)
    );
    assert_eq!(size_of::<RResult<ROption<Object>, Refusal>>(), 80);
}

#[test]
#[cfg(feature = "host")]
fn the_headers_structs_keep_their_offsets_and_it_has_this_version() {
    use super::c::{Entry, HostTable};
    assert_layouts! {
        Entry: 32 { next: 0, kind: 8, order: 12, text: 16, run: 24 }
        // This one may grow, at its end.
        HostTable: 40 { size: 0, max_level: 8, log: 16, fail: 24, time_left_ms: 32 }
    }
    assert!(crate::C_HEADER.contains(concat!("#define UNMOOR_VERSION \"", env!("UNMOOR_VERSION"), "\"")));
}

/// The size of a `#[repr(u8)]` enum, the tag of this variant, and the offsets of its fields.
macro_rules! layout {
    ($value:expr, $pattern:pat $(, $field:ident)*) => {{
        let value = &$value;
        let $pattern = value else { unreachable!() };
        let start = std::ptr::from_ref(value).cast::<u8>();
        let offsets: Vec<usize> = vec![$(std::ptr::from_ref($field).addr() - start.addr()),*];
        // SAFETY: such an enum starts with its tag.
        (size_of_val(value), unsafe { *start }, offsets)
    }};
}

#[test]
fn every_enum_keeps_its_size_tags_and_offsets() {
    let text = RString::new;
    let mismatch = Refusal::Mismatch {
        connector: text(),
        difference: text(),
    };
    let panicked = Refusal::Panicked {
        connector: text(),
        message: text(),
    };
    assert_eq!(
        layout!(
            mismatch,
            Refusal::Mismatch {
                connector: a,
                difference: b
            },
            a,
            b
        ),
        (72, 0, vec![8, 40])
    );
    assert_eq!(
        layout!(
            panicked,
            Refusal::Panicked {
                connector: a,
                message: b
            },
            a,
            b
        ),
        (72, 1, vec![8, 40])
    );

    assert_eq!(layout!(Ending::Ok, Ending::Ok), (40, 0, vec![]));
    assert_eq!(layout!(Ending::Failed(text()), Ending::Failed(a), a), (40, 1, vec![8]));
    assert_eq!(
        layout!(Ending::Panicked(text()), Ending::Panicked(a), a),
        (40, 2, vec![8])
    );

    assert_eq!(layout!(Step::<u16>::Pending, Step::Pending), (40, 0, vec![]));
    assert_eq!(layout!(Step::Item(0_u16), Step::Item(a), a), (40, 1, vec![2]));
    assert_eq!(layout!(Step::<u16>::End, Step::End), (40, 2, vec![]));
    assert_eq!(
        layout!(Step::<u16>::Panicked(text()), Step::Panicked(a), a),
        (40, 3, vec![8])
    );

    assert_eq!(layout!(LogValue::Absent, LogValue::Absent), (40, 0, vec![]));
    assert_eq!(layout!(LogValue::Bool(true), LogValue::Bool(a), a), (40, 1, vec![1]));
    assert_eq!(layout!(LogValue::Signed(0), LogValue::Signed(a), a), (40, 2, vec![8]));
    assert_eq!(
        layout!(LogValue::Unsigned(0), LogValue::Unsigned(a), a),
        (40, 3, vec![8])
    );
    assert_eq!(layout!(LogValue::Float(0.0), LogValue::Float(a), a), (40, 4, vec![8]));
    assert_eq!(layout!(LogValue::Text(text()), LogValue::Text(a), a), (40, 5, vec![8]));
    assert_eq!(
        layout!(LogValue::Formatted(text()), LogValue::Formatted(a), a),
        (40, 6, vec![8])
    );
}

/// A lookup refuses a layout whose package differs, or its minor version.
#[test]
fn every_layout_keeps_the_package_and_the_version_that_it_was_released_with() {
    for layout in [Object::LAYOUT, RawTask::LAYOUT, Addition::LAYOUT, WriteBack::LAYOUT] {
        let (package, version) = layout.package_and_version();
        assert_eq!((package.as_str(), version.version.as_str()), ("unmoor-spi", "0.1.0"));
    }
}
