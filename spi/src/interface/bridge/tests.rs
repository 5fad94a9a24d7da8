//! Two peers in one process, with a relay between them that can damage what the child sends.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_schema::{DataType, Field, UnionFields};
use bytes::Bytes;
use futures_lite::future::{block_on, yield_now};
use futures_lite::{StreamExt, stream};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::fs::{MemfdFlags, SealFlags};

use super::exports::{Export, Receiver, Sources, Threads};
use super::fault::Fault;
use super::{Kind, OtherSide, Peer, Socket, Ticket, connect, memory};
use crate::abi::InstanceRef;
use crate::interface::error::CRASHED;
use crate::panic::contain;
use crate::{CallError, Handle, Interface, Items, Value, interface};

#[derive(Clone, Debug, PartialEq, Value)]
#[cross(grows)]
enum Tree {
    Leaf(char, Vec<bool>, Vec<()>),
    Named(BTreeMap<String, Tree>),
}

#[interface]
trait Tally: Send {
    fn add(&mut self, amounts: &[u32]) -> u32;
    async fn add_later(&mut self, amount: u32, log: &mut String);
    fn finish(self: Box<Self>) -> u32;
}

/// It notes when it is used in a way that its type forbids.
#[derive(Default)]
struct Checked {
    sum: u32,
    is_busy: Arc<AtomicBool>,
    is_dropped: bool,
}

static HAS_BEEN_MISUSED: AtomicBool = AtomicBool::new(false);

struct Busy(Arc<AtomicBool>);

impl Checked {
    fn enter(&self) -> Busy {
        HAS_BEEN_MISUSED.fetch_or(self.is_dropped || self.is_busy.swap(true, SeqCst), SeqCst);
        Busy(self.is_busy.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

impl Drop for Checked {
    fn drop(&mut self) {
        drop(self.enter());
        self.is_dropped = true;
    }
}

impl Tally for Checked {
    fn add(&mut self, amounts: &[u32]) -> u32 {
        let _busy = self.enter();
        self.sum = amounts.iter().fold(self.sum, |sum, amount| sum.wrapping_add(*amount));
        self.sum
    }

    async fn add_later(&mut self, amount: u32, log: &mut String) {
        let busy = self.enter();
        yield_now().await;
        drop(busy);
        *log += &self.add(&[amount]).to_string();
    }

    fn finish(self: Box<Self>) -> u32 {
        let _busy = self.enter();
        self.sum
    }
}

#[interface]
trait Counter {
    fn next(&mut self) -> u8;
}

impl Counter for u8 {
    fn next(&mut self) -> u8 {
        *self = self.wrapping_add(1);
        *self
    }
}

#[interface]
trait Child {
    fn tree(&self, tree: Tree, back: &mut Tree, flags: &mut [bool]) -> Tree;
    fn batch(&self, batch: RecordBatch) -> RecordBatch;
    fn bytes(&self, text: &str) -> (Bytes, String, File);
    fn tally(&self, tally: Handle<dyn Tally>) -> Handle<dyn Tally>;
    async fn fill(&self, buffer: &mut [u8]) -> usize;
    fn letters<'a>(&'a self, text: &'a str) -> Box<dyn Iterator<Item = u8> + 'a>;
    fn later(&self) -> Pin<Box<dyn Future<Output = u8> + Send>>;
    fn nothings(&self, items: &[()]) -> usize;
    fn count(&self, counter: &mut (dyn Counter + Send), items: Items<u8>) -> Items<u8>;
}

impl Child for () {
    fn tree(&self, tree: Tree, back: &mut Tree, flags: &mut [bool]) -> Tree {
        flags.fill(true);
        std::mem::replace(back, tree)
    }

    fn batch(&self, batch: RecordBatch) -> RecordBatch {
        batch
    }

    fn bytes(&self, text: &str) -> (Bytes, String, File) {
        let long = text.repeat(20_000);
        (long.clone().into(), long, File::open("/dev/null").unwrap())
    }

    async fn fill(&self, buffer: &mut [u8]) -> usize {
        buffer.fill(1);
        buffer.len()
    }

    fn letters<'a>(&'a self, text: &'a str) -> Box<dyn Iterator<Item = u8> + 'a> {
        Box::new(text.bytes())
    }

    fn later(&self) -> Pin<Box<dyn Future<Output = u8> + Send>> {
        Box::pin(async { 5 })
    }

    fn nothings(&self, items: &[()]) -> usize {
        items.len()
    }

    fn tally(&self, mut tally: Handle<dyn Tally>) -> Handle<dyn Tally> {
        _ = tally.add(&[1, 2]);
        _ = block_on(tally.add_later(4, &mut String::new()));
        tally
    }

    fn count(&self, counter: &mut (dyn Counter + Send), items: Items<u8>) -> Items<u8> {
        let first = counter.next();
        Items::new(items.map(move |item| item.unwrap_or(0).wrapping_add(first)))
    }
}

/// It ends both peers at the first fault, as a kill would.
struct Other(Arc<Mutex<Vec<Arc<Peer>>>>);

impl OtherSide for Other {
    fn maker(&self) -> InstanceRef {
        InstanceRef(std::ptr::null())
    }

    fn holder(&self) -> InstanceRef {
        self.maker()
    }

    fn max_threads(&self) -> usize {
        8
    }

    fn log_level(&self) -> u8 {
        0
    }

    fn set_log_level(&self, _: u8) {}

    fn time_to_die(&self) -> Duration {
        Duration::from_millis(100)
    }

    fn has_closed(&self) -> String {
        self.end_for("is gone")
    }

    fn end_for(&self, misdeed: &str) -> String {
        let peers = std::mem::take(&mut *self.0.lock().unwrap());
        for peer in peers {
            peer.close();
        }
        format!("{CRASHED}child: {misdeed}")
    }
}

type Damage = Arc<dyn Fn(&mut Vec<u8>) + Send + Sync>;

/// Passes packets on until either end closes. On a control, it puts a relay into each new socket too.
fn relay(host: Socket, child: Socket, damage: Damage, is_control: bool) {
    let ends = [host, child].map(Arc::new);
    for is_from_child in [false, true] {
        let [from, to] = [is_from_child, !is_from_child].map(|end| ends[usize::from(end)].clone());
        let damage = damage.clone();
        thread::spawn(move || {
            while let Ok(mut packet) = from.receive() {
                if is_control && let Some(near) = packet.descriptors.pop() {
                    let (far, passed) = Socket::pair().unwrap();
                    let (host, child) = if is_from_child {
                        (far, Socket(near))
                    } else {
                        (Socket(near), far)
                    };
                    relay(host, child, damage.clone(), false);
                    packet.descriptors.push(passed.0);
                } else if is_from_child {
                    damage(&mut packet.bytes);
                }
                _ = to.send(
                    &packet.bytes,
                    &Vec::from_iter(packet.descriptors.iter().map(AsFd::as_fd)),
                );
            }
            to.shut();
        });
    }
}

/// Lets `work` call a child. A child that owes an answer for too long is ended, as at a time limit.
fn with_child<T>(damage: Damage, limit: Duration, work: impl FnOnce(&Handle<dyn Child>) -> T) -> T {
    let peers = Arc::new(Mutex::new(Vec::new()));
    let (host, near) = Socket::pair().unwrap();
    let (child, far) = Socket::pair().unwrap();
    relay(near, far, damage, true);
    let [host, child] = [host, child].map(|control| connect(control, Other(peers.clone())));
    peers.lock().unwrap().extend([host.clone(), child.clone()]);
    let bridge = <dyn Child>::BRIDGE;
    // SAFETY: it is a handle of that interface, and this program's own.
    unsafe { child.export(Handle::into_object(Handle::<dyn Child>::new(())), Kind::handle(bridge)) }.unwrap();

    thread::scope(|scope| {
        let (_is_working, done) = mpsc::channel::<()>();
        scope.spawn(|| host.listen());
        scope.spawn(|| child.listen());
        scope.spawn(move || (done.recv_timeout(limit), Other(peers).has_closed()));
        work(&Handle::from_object(
            host.import(Ticket::first(bridge), Kind::handle(bridge)),
        ))
    })
}

fn undamaged<T>(work: impl FnOnce(&Handle<dyn Child>) -> T) -> T {
    with_child(Arc::new(|_| ()), Duration::from_secs(120), work)
}

/// A column of each layout that Arrow has, with nulls.
fn every_layout(rows: usize) -> RecordBatch {
    let numbers = || (0..rows as i32).map(|row| (row % 3 != 0).then_some(row));
    let words = || numbers().map(|number| number.map(|number| format!("a word that is not inlined, é{}", number % 5)));
    let lists = || numbers().map(|number| number.map(|number| [Some(number), None]));
    let plain: ArrayRef = Arc::new(Int32Array::from_iter(numbers()));
    let text: ArrayRef = Arc::new(StringArray::from_iter(words()));
    let fields = [
        Field::new("n", DataType::Int32, true),
        Field::new("t", DataType::Utf8, true),
    ];
    let union = UnionArray::try_new(
        UnionFields::try_new([0, 5], fields.clone()).unwrap(),
        (0..rows).map(|row| [0, 5][row % 2]).collect(),
        Some((0..rows as i32).collect()),
        vec![plain.clone(), text.clone()],
    );
    let words: Vec<_> = words().collect();
    let columns: [ArrayRef; 13] = [
        Arc::new(NullArray::new(rows)),
        Arc::new(BooleanArray::from_iter(numbers().map(|number| Some(number? % 2 == 0)))),
        Arc::new(Decimal128Array::from_iter(
            numbers().map(|number| number.map(i128::from)),
        )),
        Arc::new(LargeStringArray::from_iter(&words)),
        Arc::new(StringViewArray::from_iter(words.clone())),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists())),
        Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(lists(), 2)),
        Arc::new(DictionaryArray::<Int8Type>::from_iter(
            words.iter().map(Option::as_deref),
        )),
        Arc::new(RunArray::<Int32Type>::from_iter(words.iter().map(Option::as_deref))),
        Arc::new(StructArray::new(
            fields.to_vec().into(),
            vec![plain.clone(), text.clone()],
            None,
        )),
        Arc::new(union.unwrap()),
        plain,
        text,
    ];
    RecordBatch::try_from_iter(
        columns
            .into_iter()
            .enumerate()
            .map(|(at, column)| (at.to_string(), column)),
    )
    .unwrap()
}

fn tree() -> Tree {
    let leaf = Tree::Leaf('é', vec![true, false], vec![(); 3]);
    Tree::Named([("leaf".to_owned(), leaf)].into())
}

const EXERCISES: u64 = 7;

/// Uses each byte of what comes back, and returns whether that was all as it should be.
fn exercise(child: &Handle<dyn Child>, which: u64) -> Result<bool, CallError> {
    Ok(match which % EXERCISES {
        0 => {
            let mut back = Tree::Named(BTreeMap::new());
            let mut flags = [false; 3];
            let old = child.tree(tree(), &mut back, &mut flags)?;
            let bytes = flags.map(u8::from);
            assert!(bytes.iter().all(|&byte| std::hint::black_box(byte) <= 1));
            (old, back, bytes) == (Tree::Named(BTreeMap::new()), tree(), [1; 3])
        }
        1 => {
            let batch = child.batch(every_layout(4))?;
            for column in batch.columns() {
                column.to_data().validate_full().unwrap();
                std::hint::black_box(format!("{column:?}"));
            }
            batch == every_layout(4)
        }
        2 => {
            let (bytes, text, file) = child.bytes("éé")?;
            assert!(str::from_utf8(text.as_bytes()).is_ok());
            bytes == text && text.len() == 80_000 && file.metadata().is_ok()
        }
        3 => child.tally(Handle::new(Checked::default()))?.finish()? == 7,
        4 => block_on(child.fill(&mut [0; 2]))? == 2 && block_on(child.later())? == 5,
        5 => {
            let letters = child.letters("ab")?;
            // An iterator has no error to fail with.
            contain(|| letters.take(4).eq(*b"ab")) == Ok(true)
        }
        _ => {
            let items = child.count(&mut 9, Items::new(stream::iter([1, 2])))?;
            block_on(items.take(4).try_collect::<_, _, Vec<_>>())? == [11, 12]
        }
    })
}

#[test]
fn every_layout_of_arrow_crosses_whole_and_in_slices() {
    undamaged(|child| {
        let batch = every_layout(20_000);
        for (offset, length) in [(0, 0), (0, 1), (3, 10), (19_990, 10), (7, 15_000), (0, 20_000)] {
            let slice = batch.slice(offset, length);
            assert_eq!(child.batch(slice.clone()).unwrap(), slice, "{offset}, {length}");
        }
    });
}

#[test]
fn a_short_slice_of_text_does_not_bring_its_whole_array() {
    let batch = every_layout(50_000).project(&[3, 5, 9, 12]).unwrap();
    let empty = undamaged(|child| child.batch(batch.slice(0, 0))).unwrap();
    assert!(empty.get_array_memory_size() < 20_000);
    let slice = undamaged(|child| child.batch(batch.slice(30_000, 10))).unwrap();
    assert!(
        slice.get_array_memory_size() < 20_000,
        "{}",
        slice.get_array_memory_size()
    );
}

#[test]
fn no_damage_to_a_childs_messages_does_more_than_fail_a_call() {
    let rounds = std::env::var("UNMOOR_FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    let counts: [Arc<AtomicU64>; EXERCISES as usize] = Default::default();
    for (which, count) in (0..).zip(counts.clone()) {
        let count_them = Arc::new(move |_: &mut Vec<u8>| _ = count.fetch_add(1, SeqCst));
        assert_eq!(
            with_child(count_them, Duration::from_secs(120), |child| exercise(child, which)),
            Ok(true)
        );
    }

    let mut failures = 0;
    for round in 0..rounds {
        let seed = [u64::to_le_bytes(round); 4].concat();
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed);
        let victim = random.next_u64() % counts[(round % EXERCISES) as usize].load(SeqCst);
        let state = Mutex::new((0, random));
        let damage = Arc::new(move |packet: &mut Vec<u8>| {
            let (number, random) = &mut *state.lock().unwrap();
            if *number == victim {
                damage(packet, random);
            }
            *number += 1;
        });
        let outcome = with_child(damage, Duration::from_millis(200), |child| exercise(child, round));
        failures += u64::from(outcome.is_err());
        assert!(!HAS_BEEN_MISUSED.load(SeqCst), "in round {round}");
    }
    assert!(failures > rounds / 4, "only {failures} were noticed");
}

#[test]
fn a_future_whose_child_dies_after_its_result_has_its_mutable_arguments() {
    let replies = AtomicU64::new(0);
    // The partner's greeting, the task and its result come before the reply to the freeing of the task.
    let break_last = Arc::new(move |packet: &mut Vec<u8>| {
        if replies.fetch_add(1, SeqCst) == 3 {
            packet.truncate(1);
        }
    });
    let mut buffer = [0; 3];
    let filled = with_child(break_last, Duration::from_secs(120), |child| {
        block_on(child.fill(&mut buffer))
    });
    assert_eq!((filled, buffer), (Ok(3), [1; 3]));
}

#[test]
fn views_of_one_long_text_are_refused_before_they_are_checked() {
    let mut views = builder::StringViewBuilder::new();
    let block = views.append_block(vec![b'a'; 1 << 20].into());
    views.try_append_view(block, 0, 1 << 20).unwrap();
    let one = views.finish();
    // SAFETY: each view is the valid one.
    let many = unsafe {
        StringViewArray::new_unchecked(
            vec![one.views()[0]; 5000].into(),
            one.data_buffers().to_vec().into(),
            None,
        )
    };
    let batch = RecordBatch::try_from_iter([("views", Arc::new(many) as ArrayRef)]).unwrap();
    let refusal = undamaged(|child| child.batch(batch).err()).unwrap();
    assert!(refusal.to_string().contains("more than 4 GiB"), "{refusal}");
}

#[test]
fn a_list_of_empty_items_is_refused_where_counting_them_would_take_too_much_memory() {
    assert_eq!(undamaged(|child| child.nothings(&[(); 70_000])), Ok(70_000));
    let refusal = undamaged(|child| child.nothings(&[(); 1 << 60])).unwrap_err();
    assert!(refusal.to_string().contains("more than 2 GiB"), "{refusal}");
}

fn damage(packet: &mut Vec<u8>, random: &mut TestRng) {
    let mut below = |limit: usize| random.next_u64() as usize % limit;
    for _ in 0..=below(2) {
        let at = below(packet.len());
        match below(8) {
            0 => packet.truncate(at + 1),
            1 => packet.insert(at, below(256) as u8),
            2 => packet[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
            3 => packet[at] ^= 1 << below(8),
            4 => packet[at] = packet[at].wrapping_add(1),
            5 => packet[at] = packet[at].wrapping_sub(1),
            _ => packet[at] = below(4) as u8,
        }
    }
}

#[test]
fn memory_that_can_change_or_is_not_there_is_not_mapped() {
    let open = |written: usize, length, seals| {
        let file = File::from(rustix::fs::memfd_create("test", MemfdFlags::ALLOW_SEALING).unwrap());
        std::io::Write::write_all(&mut &file, &vec![1; written]).unwrap();
        file.set_len(length).unwrap();
        rustix::fs::fcntl_add_seals(&file, seals).unwrap();
        match memory::open(file.into()) {
            Ok(bytes) => Ok(bytes.len()),
            Err(Fault::Broken(misdeed)) => Err(misdeed),
            Err(other) => panic!("{other:?}"),
        }
    };
    let all = SealFlags::WRITE | SealFlags::SHRINK | SealFlags::GROW;
    assert_eq!(open(1 << 20, 1 << 20, all), Ok(1 << 20));
    assert_eq!(open(1, 1 << 30, all), Err("it sent memory that is not there"));
    for seal in [SealFlags::WRITE, SealFlags::SHRINK] {
        assert_eq!(open(9, 9, all - seal), Err("it sent memory that it can still change"));
    }
}

#[test]
fn an_export_is_borrowed_only_as_its_type_allows() {
    use Receiver::{Exclusive, Moved, Shared};
    let export = |threads| Arc::new(Export::new((), threads, Sources::default()));
    let may = |export: &Arc<Export>, receiver| export.clone().borrow(receiver).is_ok();
    let may_elsewhere =
        |export: &Arc<Export>| thread::scope(|scope| scope.spawn(|| may(export, Shared)).join().unwrap());

    let any = export(Threads::new(true, true));
    for (held, expected) in [(Shared, [true, false, false]), (Exclusive, [false; 3])] {
        let _held = any.clone().borrow(held).unwrap();
        assert_eq!([Shared, Exclusive, Moved].map(|receiver| may(&any, receiver)), expected);
    }
    assert_eq!(
        [Exclusive, Moved, Shared].map(|receiver| may(&any, receiver)),
        [true, true, false]
    );

    let unshared = export(Threads::new(true, false));
    assert!(may_elsewhere(&unshared));
    let mut held = unshared.clone().borrow(Shared).unwrap();
    assert_eq!((may(&unshared, Shared), may_elsewhere(&unshared)), (true, false));
    held.park();
    assert_eq!((may(&unshared, Exclusive), may_elsewhere(&unshared)), (false, true));
    let unsent = export(Threads::new(false, true));
    let is_moved = thread::scope(|scope| scope.spawn(|| may(&unsent, Moved)).join().unwrap());
    assert_eq!((is_moved, may_elsewhere(&unsent)), (false, true));
    let at_home = export(Threads::new(false, false));
    assert_eq!((may(&at_home, Exclusive), may_elsewhere(&at_home)), (true, false));
}

#[test]
fn thousands_of_wakes_at_once_all_arrive_though_the_other_side_is_not_reading() {
    let (ours, theirs) = Socket::pair().unwrap();
    let outbox = super::wakes::Outbox::new(Arc::new(ours));
    for task in 0..5000 {
        outbox.waker(task).wake();
    }
    drop(outbox);
    let bytes: Vec<_> = std::iter::from_fn(|| theirs.receive().ok())
        .flat_map(|packet| packet.bytes)
        .collect();
    assert_eq!(bytes, Vec::from_iter((0..5000).flat_map(u64::to_ne_bytes)));
}
