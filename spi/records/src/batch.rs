//! Batches and columns as values. Each crosses exactly as the Arrow type within it does.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use unmoor_spi::__private::{Catalog, Record, as_itself};
use unmoor_spi::Value;

use crate::Columns;

/// An Arrow record batch that can cross between images.
///
/// Its buffers are not copied. Each array, slice, child and dictionary made from it holds the
/// image that owns them, as a [`Handle`](unmoor_spi::Handle) does, for as long as it lives.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch(pub RecordBatch);

macro_rules! alias {
    ($wrapper:ident as $inner:ident: $unwrap:path, $wrap:path) => {
        impl Record for $wrapper {
            type Parts = $inner;
            const IS_ALIAS: bool = true;

            fn name(catalog: &mut Catalog) -> String {
                $inner::describe(catalog)
            }

            fn into_parts(self) -> $inner {
                $unwrap(self.0)
            }

            fn from_parts(inner: $inner) -> Self {
                Self($wrap(inner))
            }
        }

        as_itself!([] $wrapper);
    };
}

alias!(Batch as RecordBatch: std::convert::identity, std::convert::identity);
alias!(Columns as Schema: Arc::unwrap_or_clone, Arc::new);
