//! The types of well-known crates, each behind the feature of its name. The two sides may have different versions of one.

#[cfg(feature = "arrow")]
mod arrow;
#[cfg(feature = "chrono")]
mod chrono;
#[cfg(feature = "jiff")]
mod jiff;
#[cfg(feature = "serde_json")]
mod serde_json;

#[cfg(feature = "url")]
super::conversions::convert!([] url::Url as String: |_| "Url",
    |url| url.into(),
    |text| crate::panic::or_refuse(Self::parse(&text)));

#[cfg(feature = "uuid")]
super::conversions::convert!([] uuid::Uuid as u128: |_| "Uuid", |id| id.as_u128(), |bits| Self::from_u128(bits));
