//! Passes numbers between threads, through a channel and a deque whose memory is freed by epochs.

use crossbeam::deque::Worker;

unmoor_spi::connector!(name = "crossbeam");
unmoor_spi::exercise!(work);

fn work() {
    let queue = Worker::new_fifo();
    let (sender, receiver) = crossbeam::channel::bounded(8);
    (1..=100).for_each(|number: u32| queue.push(number));
    let stealer = queue.stealer();
    let thief = std::thread::spawn(move || {
        while !stealer.is_empty() {
            if let Some(number) = stealer.steal().success() {
                sender.send(number).unwrap();
            }
        }
    });
    assert_eq!(receiver.iter().sum::<u32>(), 5050);
    thief.join().unwrap();
}
