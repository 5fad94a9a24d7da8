//! Who a client is.

use std::ffi::{CString, c_int};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ptr::{null, null_mut};

use crate::api::{Api, Mechanisms, Output, Owned, Store};

/// Where a client's tickets come from. The default is whoever has the default ticket cache.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Login {
    /// Such as `etl@EXAMPLE.COM`.
    pub principal: Option<String>,
    /// The path of its keys. With these, tickets are kept in memory, and fetched again as they age.
    pub keytab: Option<String>,
}

impl Login {
    /// Its principal, in full. This may ask the KDC for a ticket.
    pub fn name(&self) -> io::Result<String> {
        let api = Api::get()?;
        let credential = self.credential(api)?;
        let mut name = api.no_name();
        let mut text = Output::new();
        // SAFETY: the credential is live, and the other results are optional.
        api.call(|minor| unsafe {
            (api.gss_inquire_cred)(minor, credential.0, &mut name.0, null_mut(), null_mut(), null_mut())
        })?;
        // SAFETY: the name is live, or null and then refused. Its type is an optional result.
        api.call(|minor| unsafe { (api.gss_display_name)(minor, name.0, &mut text, null_mut()) })?;
        Ok(String::from_utf8_lossy(text.bytes()).into_owned())
    }

    /// The ticket cache that goes with a keytab. The user's own is left alone.
    pub fn private_cache(&self) -> Option<String> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        self.keytab
            .as_ref()
            .map(|_| format!("MEMORY:unmoor-{:016x}", hasher.finish()))
    }

    pub(crate) fn credential(&self, api: &Api) -> io::Result<Owned> {
        const FOR_AS_LONG_AS_IT_MAY: u32 = u32::MAX;
        const TO_INITIATE: c_int = 1;
        let name = self
            .principal
            .as_ref()
            .map_or_else(|| Ok(api.no_name()), |principal| api.name(principal))?;
        let places = [
            (c"client_keytab", self.keytab.clone()),
            (c"ccache", self.private_cache()),
        ];
        let places = places
            .into_iter()
            .filter_map(|(key, place)| Some(CString::new(place?).map(|place| (key, place))));
        let places = places.collect::<Result<Vec<_>, _>>()?;
        let pairs: Vec<_> = places
            .iter()
            .map(|(key, place)| [key.as_ptr(), place.as_ptr()])
            .collect();
        let store = Store(pairs.len() as u32, pairs.as_ptr());
        let mut credential = api.no_credential();
        let store = if pairs.is_empty() { null() } else { &raw const store };
        // SAFETY: the name is live or null, and the store's strings outlive the call, which copies them.
        // Null stands for the default name and store, and for results that are not wanted.
        api.call(|minor| unsafe {
            let time = FOR_AS_LONG_AS_IT_MAY;
            let kinds = Mechanisms::ONLY_KERBEROS;
            let found = &mut credential.0;
            (api.gss_acquire_cred_from)(
                minor,
                name.0,
                time,
                kinds,
                TO_INITIATE,
                store,
                found,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(credential)
    }
}
