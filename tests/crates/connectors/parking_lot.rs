//! Parks a thread until another wakes it, which fills the crate's global table.

use parking_lot::{Condvar, Mutex};

unmoor_spi::connector!(name = "parking_lot");
unmoor_spi::exercise!(work);

fn work() {
    let answer = Mutex::new(None);
    let answered = Condvar::new();
    std::thread::scope(|scope| {
        let mut guard = answer.lock();
        let other = scope.spawn(|| {
            *answer.lock() = Some(42);
            answered.notify_one();
        });
        while guard.is_none() {
            answered.wait(&mut guard);
        }
        assert_eq!(*guard, Some(42));
        other.join().unwrap();
    });
}
