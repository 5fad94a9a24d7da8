//! The macros with which a connector declares itself.

/// Makes this `cdylib` a connector. Write it once, in the crate's root.
///
/// ```
/// fn start() -> Result<(), unmoor_spi::HookError> {
///     Ok(())
/// }
///
/// unmoor_spi::connector!(
///     name = "orders",
///     parents = ["pools"],
///     vouch = ["libz.so.1"],
///     init = start,
///     allocator = own,
///     logs = own,
///     isolation = process,
///     requires = ["host-version"],
/// );
/// # fn main() {}
/// ```
///
/// All but `name` are optional, and they go in any order.
///
/// | Key | Meaning |
/// |---|---|
/// | `name` | Letters, digits, `-` and `_`. Reports use it. |
/// | `parents` | Connectors that are loaded once and shared, whose services this one gets from [`shared`](crate::shared). |
/// | `vouch` | Libraries to share with the process, on your word that they keep no thread, callback or pointer of this one after its hooks. Each image has its own copy of any other. |
/// | `runtime` | An expression with a method `enter`, such as `RUNTIME.get()?` for a tokio runtime in [`lazy!`](crate::lazy). Calls, polls and drops of this connector's objects run within it. |
/// | `init` | A `fn()`, which may be `async` and may return a `Result`, to run at load, on a thread of its own. If it fails or overruns so does the load, and the hooks run. |
/// | `allocator = own` | Leaves `#[global_allocator]` to you, instead of the image's private heap. |
/// | `logs = own` | Leaves `log` and `tracing` to a logger that you install, instead of sending them to the host. |
/// | `isolation = process` | Has every host load it in a process of its own. It is for a library that can never unload, or that may crash. |
/// | `requires` | Services, added since the first release, that this connector cannot do without. A host that lacks one refuses the file. There are `host-version`, for [`host_version`](crate::host_version), `retire-threads`, for [`RetireIdleThreads`](crate::RetireIdleThreads), `weak-holds`, for awaiting another side, `hand-over`, for [`hand_over`](crate::hand_over), `sibling-symbols`, for [`sibling_symbol`](crate::sibling_symbol), and `descriptors`, for files and sockets as values. |
#[macro_export]
macro_rules! connector {
    ($($keys:tt)*) => {
        $crate::__private::sort_keys!($crate::__connector; $($keys)*);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __connector {
    (
        name = $name:literal
        $(, parents = [$($parent:literal),* $(,)?])?
        $(, vouch = [$($library:literal),* $(,)?])?
        $(, runtime = $runtime:expr)?
        $(, init = $init:expr)?
        $(, allocator = $allocator:ident)?
        $(, logs = $logs:ident)?
        $(, isolation = $isolation:ident)?
        $(, requires = [$($service:literal),* $(,)?])?
    ) => {
        const _: () = {
            const __UNMOOR_PARTS: &[&str] = &$crate::__private::manifest::parts(::core::concat!($($crate::__isolation!($isolation),)? $($("+", $service,)*)?), ::core::cfg!(panic = "unwind"), ::core::concat!(
                "name=", $name,
                "\nversion=", ::core::env!("CARGO_PKG_VERSION"),
                "\ninit=", $($crate::__present!($init),)?
                $("\nisolation=", ::core::stringify!($isolation),)?
                $($("\nparent=", $parent,)*)?
                $($("\nvouch=", $library,)*)?
            ));

            $($(::core::assert!(
                $crate::__private::manifest::is_service($service),
                ::core::concat!("`requires` names `", $service, "`, which is no service of this unmoor-spi"),
            );)*)?

            #[used]
            #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".unmoor"))]
            #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__unmoor"))]
            static MANIFEST: [u8; $crate::__private::manifest::length(__UNMOOR_PARTS)] =
                $crate::__private::manifest::bytes($name, __UNMOOR_PARTS);

            #[unsafe(no_mangle)]
            extern "C" fn unmoor_connector() -> $crate::__private::ConnectorTable {
                // The reference keeps the manifest through the linker's garbage collection.
                ::core::hint::black_box(&MANIFEST);
                $($crate::__private::set_fallible_runtime(|work| {
                    let runtime = &$runtime;
                    let _entered = runtime.enter();
                    work();
                    ::core::result::Result::Ok(())
                });)?
                $crate::__private::table($crate::__forwards_logs!($($logs)?), || {
                    $($crate::__private::Finished::finished(($init)(), ::core::time::Duration::MAX)?;)?
                    ::core::result::Result::Ok(())
                })
            }

            #[unsafe(no_mangle)]
            extern "C" fn unmoor_connector_additions(additions: $crate::__private::Offered) {
                additions.accept();
            }

            $crate::__allocator!($($allocator)?);
        };
    };
    ($($other:tt)*) => {
        ::core::compile_error!(
            "`name` takes a string, `parents`, `vouch` and `requires` a list of strings, `allocator` and `logs` the word `own`, \
             and `isolation` the word `process`"
        );
    };
}

/// It requires a service, since an older host would ignore the key and load the connector in its own process.
#[doc(hidden)]
#[macro_export]
macro_rules! __isolation {
    (process) => {
        "+isolation"
    };
    ($other:ident) => {
        ::core::compile_error!("the only choice is `isolation = process`; leave it out to let the host choose")
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __present {
    ($anything:expr) => {
        "yes"
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __allocator {
    () => {
        // If this conflicts with your own `#[global_allocator]`, add `allocator = own`.
        #[global_allocator]
        static HEAP: $crate::__private::PrivateHeap = $crate::__private::PrivateHeap;
    };
    (own) => {};
    ($other:ident) => {
        ::core::compile_error!("the only choice is `allocator = own`; leave it out for the private heap");
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __forwards_logs {
    () => {
        true
    };
    (own) => {
        false
    };
    ($other:ident) => {
        ::core::compile_error!("the only choice is `logs = own`; leave it out to send logs to the host")
    };
}

/// Registers a hook, from any module of a connector or of a crate that it names (`use other as _;`).
///
/// That is a [`ReleaseHook`](crate::ReleaseHook), or a function or closure. One of those takes nothing
/// or a [`&ReleaseContext`](crate::ReleaseContext), and returns `()` or a `Result<(), E>` with `E: Display`.
/// It may be `async`: it then runs within the connector's `runtime`, and is cancelled at its deadline.
///
/// ```
/// fn close_clients() -> std::io::Result<()> {
///     Ok(())
/// }
///
/// unmoor_spi::release_hook!(close_clients, order = -1);
/// unmoor_spi::release_hook!(|context| println!("{:?} left", context.time_left()));
/// ```
///
/// A loader's hooks run one after another, sorted by `order` (0 unless given), then connector
/// name, then the hook's name, then the module and line that registered it.
#[macro_export]
macro_rules! release_hook {
    (|$context:ident| $body:expr $(, order = $order:expr)? $(,)?) => {
        $crate::release_hook!(|$context: &$crate::ReleaseContext| $body $(, order = $order)?);
    };
    (async |$context:ident| $body:expr $(, order = $order:expr)? $(,)?) => {
        $crate::release_hook!(async |$context: &$crate::ReleaseContext| $body $(, order = $order)?);
    };
    ($hook:expr $(,)?) => {
        $crate::release_hook!($hook, order = $crate::__private::default_order(|| $hook));
    };
    ($hook:expr, order = $order:expr $(,)?) => {
        $crate::__private::inventory::submit! {
            $crate::__private::Hook {
                order: || $order,
                name: || $crate::__private::name_of(|| $hook, ::core::concat!(::core::module_path!(), ":", ::core::line!())),
                place: (::core::module_path!(), ::core::line!()),
                run: |context| $crate::__private::Runnable::run(&$hook, context),
                subject: ::core::option::Option::None,
            }
        }
    };
}

/// Declares statics that are made at their first use, and dropped at the release.
///
/// ```
/// use std::fs::File;
/// use std::sync::Mutex;
///
/// unmoor_spi::lazy! {
///     static NAMES: Mutex<Vec<String>> = Mutex::default();
///     static NOWHERE: File = try File::create("/dev/null");
/// }
///
/// # fn main() -> Result<(), unmoor_spi::HookError> {
/// NAMES.get().lock().unwrap().push("orders".to_owned());
/// NOWHERE.get()?.metadata()?;
/// # Ok(())
/// # }
/// ```
///
/// Each is a [`Lazy`](crate::Lazy). With `try`, the expression is a `Result`, and after an error the next use tries again.
///
/// The statics of a whole loader are dropped after its other hooks, the last made first, and within the connector's
/// `runtime` while that is there. Each is reported as a hook by its name. One that was dropped is not made again.
#[macro_export]
macro_rules! lazy {
    () => {};
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = try $make:expr; $($rest:tt)*) => {
        $(#[$attribute])*
        $visibility static $name: $crate::Lazy<$type, $crate::LazyError> =
            $crate::Lazy::new(|| ::core::result::Result::map_err($make, |error| $crate::LazyError(error.into())));
        // For the sake of `cfg`.
        $(#[$attribute])*
        const _: () = {
            $crate::__lazy_hook!($name);
        };
        $crate::lazy!($($rest)*);
    };
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $make:expr; $($rest:tt)*) => {
        $(#[$attribute])*
        $visibility static $name: $crate::Lazy<$type> = $crate::Lazy::new(|| ::core::result::Result::Ok($make));
        // For the sake of `cfg`.
        $(#[$attribute])*
        const _: () = {
            $crate::__lazy_hook!($name);
        };
        $crate::lazy!($($rest)*);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __lazy_hook {
    ($name:ident) => {
        $crate::__private::inventory::submit! {
            $crate::__private::Hook {
                order: || $crate::__private::LAZY_ORDER,
                name: || ::core::stringify!($name),
                place: (::core::module_path!(), ::core::line!()),
                run: |context| $name.release(context),
                subject: ::core::option::Option::Some(|| ::core::ptr::from_ref(&$name).addr()),
            }
        }
    };
}

/// Registers typical work, for `unmoor check` to run between load and release.
///
/// It takes a `fn()`, or one that returns `Result<(), E>` for an `E` that is `Display`. It may be `async`.
#[macro_export]
macro_rules! exercise {
    ($work:expr $(,)?) => {
        $crate::__private::inventory::submit! {
            $crate::__private::Exercise {
                place: (::core::module_path!(), ::core::line!()),
                run: || $crate::__private::Finished::finished(($work)(), ::core::time::Duration::MAX),
            }
        }
    };
}

/// Offers an [`interface`](crate::interface) to the host and to child connectors.
///
/// ```
/// #[unmoor_spi::interface]
/// trait Greeter {
///     fn greet(&self, name: &str) -> String;
/// }
///
/// struct English;
///
/// impl Greeter for English {
///     fn greet(&self, name: &str) -> String {
///         format!("Hello, {name}")
///     }
/// }
///
/// unmoor_spi::export!(dyn Greeter = English);
/// # fn main() {}
/// ```
///
/// The expression is evaluated anew for each lookup. Keep what all callers share in statics,
/// which are private to one image.
#[macro_export]
macro_rules! export {
    ($interface:ty = $object:expr $(,)?) => {
        const _: () = {
            #[$crate::__private::linkme::distributed_slice($crate::__private::EXPORTS)]
            #[linkme(crate = $crate::__private::linkme)]
            static EXPORT: $crate::__private::Export = $crate::__private::Export::new::<$interface>(|| {
                $crate::Handle::<$interface>::into_object($crate::Handle::new($object))
            });
        };
    };
    ($($other:tt)*) => {
        ::core::compile_error!("expected `export!(dyn Trait = expression)`");
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __with_serde {
    ($($items:tt)*) => { $($items)* };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __without_serde {
    ($($items:tt)*) => {
        ::core::compile_error!("`#[cross(serde)]` needs the feature `serde` of `unmoor-spi`");
    };
}
