//! Measures what is left of the pthread keys.

/// How many more pthread keys the process could make, or `None` where that is not measured.
///
/// It finds out by taking them all for a moment, so call it only while no other thread needs one.
pub fn free_thread_keys() -> Option<usize> {
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable.
        (unsafe { libc::pthread_key_create(&mut key, None) } == 0).then_some(key)
    };
    let keys: Vec<_> = std::iter::from_fn(create).collect();
    for &key in &keys {
        // SAFETY: it was just made, and nothing else knows it.
        unsafe { libc::pthread_key_delete(key) };
    }
    Some(keys.len())
}
