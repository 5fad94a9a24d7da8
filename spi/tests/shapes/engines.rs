//! Traits as engines already have them, called by code that knows only `dyn Trait`.

use std::any::Any;
use std::fmt::Debug;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use async_trait::async_trait;
use futures_core::stream::BoxStream;
use futures_lite::future::block_on;
use futures_lite::{Stream, StreamExt, stream};
use unmoor_spi::{CallError, Handle, Value, interface};

#[derive(Debug, Value)]
struct Info<'a> {
    key: &'a [u8],
    owner: Option<&'a String>,
}

#[derive(Debug, Value)]
enum Versions<'a> {
    First(&'a Info<'a>),
    Unknown,
}

#[derive(Debug, thiserror::Error, Value)]
enum PluginError {
    #[error("file: {0}")]
    File(#[from] io::Error),
    #[error("custom: {0}")]
    Custom(Box<dyn std::error::Error + Send + Sync>),
}

impl From<CallError> for PluginError {
    fn from(error: CallError) -> Self {
        Self::Custom(error.into())
    }
}

type Result<T> = std::result::Result<T, PluginError>;

#[interface(impl_for_handle)]
trait Plugin: Any + Send + Sync + Debug {
    fn name(&self) -> &'static str;
    fn on_load(&mut self, _file: &str, (_, _is_reload): (u8, bool)) -> Result<()> {
        Ok(())
    }
    fn update(&self, account: Versions) -> Result<()>;
    fn is_enabled(&self) -> bool;
    #[deprecated = "the expansion must not warn of this"]
    fn flush(&self) {}
    fn events(&self) -> BoxStream<'_, Result<u8>>;
    fn finish(self: Box<Self>) -> Result<u8>;
}

#[derive(Debug)]
struct Strict;

impl Plugin for Strict {
    fn name(&self) -> &'static str {
        "strict"
    }

    fn update(&self, account: Versions) -> Result<()> {
        let Versions::First(info) = account else {
            panic!("no info")
        };
        Err(io::Error::other(format!("{info:?}")).into())
    }

    fn is_enabled(&self) -> bool {
        panic!("undecided")
    }

    fn events(&self) -> BoxStream<'_, Result<u8>> {
        stream::iter([1, 0]).map(|number| Ok(1 / number)).boxed()
    }

    fn finish(self: Box<Self>) -> Result<u8> {
        Ok(3)
    }
}

#[test]
fn a_failed_call_is_the_traits_own_error_or_else_a_panic() {
    let mut plugin: Box<dyn Plugin> = Box::new(Handle::<dyn Plugin>::new(Strict));
    plugin.on_load("file", (0, false)).unwrap();
    let names = [plugin.name(), plugin.name()];
    assert!(names[0] == "strict" && std::ptr::eq(names[0], names[1]));
    let errors = [Versions::First(&Info { key: &[1], owner: None }), Versions::Unknown]
        .map(|it| plugin.update(it).unwrap_err().to_string());
    assert_eq!(
        errors,
        [
            "file: Info { key: [1], owner: None }",
            "custom: `Plugin::update` panicked: no info"
        ]
    );
    assert!(matches!(
        block_on(plugin.events().collect::<Vec<_>>())[..],
        [Ok(1), Err(PluginError::Custom(_))]
    ));
    let payload = catch_unwind(AssertUnwindSafe(|| plugin.is_enabled())).unwrap_err();
    assert_eq!(
        *payload.downcast::<String>().unwrap(),
        "`Plugin::is_enabled` panicked: undecided"
    );
    assert_eq!(plugin.finish().unwrap(), 3);
}

/// Repeats one trait and its test, with the attributes in either order or without `async_trait`.
macro_rules! sources {
    ($($module:ident: $(#[$before:meta])* | $(#[$after:meta])* | $(#[$on_impl:meta])* => $wrap:expr;)*) => {$(
        mod $module {
            use super::*;

            $(#[$before])*
            #[interface(impl_for_handle)]
            $(#[$after])*
            pub trait Source: Send + Sync {
                async fn open(&mut self, name: &str, #[cross(serde)] config: &serde_json::Value) -> io::Result<()>;
                async fn poll(&self) -> io::Result<Vec<bytes::Bytes>>;
                async fn close(&mut self) -> io::Result<u8> {
                    Ok(self.poll().await?.len() as u8)
                }
                fn ticks(&self) -> impl Stream<Item = u8> + 'static
                where
                    Self: Sized;
            }

            $(#[$on_impl])*
            impl Source for String {
                async fn open(&mut self, name: &str, config: &serde_json::Value) -> io::Result<()> {
                    *self = format!("{name} {config}");
                    Ok(())
                }

                async fn poll(&self) -> io::Result<Vec<bytes::Bytes>> {
                    assert!(!self.is_empty(), "not open");
                    Ok(vec![self.clone().into()])
                }

                fn ticks(&self) -> impl Stream<Item = u8> + 'static {
                    stream::once(9)
                }
            }

            #[test]
            fn a_handle_is_a_source_with_one_question_mark() -> io::Result<()> {
                let handle = Handle::<dyn Source>::new(String::new());
                assert_eq!(block_on(handle.ticks().collect::<Vec<_>>()), [9]);
                let mut source = $wrap(handle);
                block_on(async {
                    assert_eq!(source.poll().await.unwrap_err().to_string(), "`Source::poll` panicked: not open");
                    source.open("a", &serde_json::json!([1])).await?;
                    assert_eq!((source.poll().await?, source.close().await?), (vec!["a [1]".into()], 1));
                    Ok(())
                })
            }
        }
    )*};
}

sources! {
    boxed_first: #[async_trait] | | #[async_trait] => |it| Box::new(it) as Box<dyn Source>;
    boxed_later: | #[async_trait] | #[async_trait] => |it| Box::new(it) as Box<dyn Source>;
    native: | | => std::convert::identity;
}
