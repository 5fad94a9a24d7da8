use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use unmoor_spi::{CallError, Handle, Value, interface};

#[derive(Debug, Value)]
struct Account<'a> {
    key: &'a [u8],
    balance: u64,
}

#[derive(Debug, Value)]
struct Block<'a, 'b, T> {
    first: Account<'a>,
    others: &'b [Account<'b>],
    last: Option<&'a Account<'a>>,
    names: Vec<&'a str>,
    note: Cow<'a, str>,
    extra: T,
    #[cross(serde)]
    meta: &'a serde_json::Value,
}

#[derive(Value)]
struct Output<'a>(&'a mut String, &'a mut [f32]);

macro_rules! declare {
    ($($method:ident: $type:ty),*) => {
        #[interface]
        trait Generated {
            $(fn $method(&self, value: $type) -> String;)*
        }

        impl Generated for () {
            $(fn $method(&self, value: $type) -> String { format!("{value:?}") })*
        }
    };
}

declare!(text: &str, maybe: Option<&[u8]>, words: &[&str], path: &Path, cow: Cow<'_, [u16]>);

#[interface]
trait Ledger {
    fn address(&self, account: &Account<'_>) -> usize;
    fn show<'a>(&'a self, block: &'a Block<'a, '_, String>) -> String;
    fn write(&self, output: Output<'_>);
    fn push(&self, list: &mut Vec<u8>, count: Option<&mut u64>, fails: bool);
    #[cross(serde)]
    fn merge(
        &self,
        #[cross(serde)] base: serde_json::Value,
        #[cross(serde)] more: &serde_json::Value,
    ) -> serde_json::Value;
    #[cross(serde)]
    fn parse(&self, text: &str) -> io::Result<serde_json::Value> {
        Ok(serde_json::from_str(text)?)
    }
    fn name(&self) -> &str;
    fn label(&self) -> Cow<'_, str>;

    fn blank<T: Default>() -> T
    where
        Self: Sized,
    {
        T::default()
    }
}

impl Ledger for String {
    fn address(&self, account: &Account<'_>) -> usize {
        account.key.as_ptr().addr()
    }

    fn show(&self, block: &Block<'_, '_, String>) -> String {
        format!("{block:?}")
    }

    fn write(&self, Output(text, numbers): Output<'_>) {
        text.push_str(self);
        numbers.reverse();
    }

    fn push(&self, list: &mut Vec<u8>, count: Option<&mut u64>, fails: bool) {
        list.push(2);
        assert!(!fails, "as asked");
        if let Some(count) = count {
            *count += 1;
        }
    }

    fn merge(&self, base: serde_json::Value, more: &serde_json::Value) -> serde_json::Value {
        json!([base, more])
    }

    fn name(&self) -> &str {
        self
    }

    fn label(&self) -> Cow<'_, str> {
        Cow::Borrowed(self)
    }
}

fn ledger() -> Handle<dyn Ledger> {
    Handle::new(<String as Ledger>::blank::<String>() + "ledger")
}

#[test]
fn a_struct_that_borrows_is_lent_in_place() {
    let key = vec![1, 2, 3];
    let note = "note".to_owned();
    let meta = json!({ "a": 1 });
    let account = |balance| Account { key: &key, balance };
    assert_eq!(ledger().address(&account(0)), Ok(key.as_ptr().addr()));
    let others = [account(2), account(3)];
    let last = account(4);
    let first = account(1);
    let names = vec![&*note];
    let extra = note.clone();
    let block = Block {
        first,
        others: &others,
        last: Some(&last),
        names,
        note: Cow::Borrowed(&note),
        extra,
        meta: &meta,
    };
    assert_eq!(ledger().show(&block), Ok(format!("{block:?}")));
}

#[test]
fn types_may_come_through_a_macro() {
    let it = Handle::<dyn Generated>::new(());
    let shown = [
        it.text("a"),
        it.maybe(Some(&[1])),
        it.words(&["b", "c"]),
        it.path("d".as_ref()),
        it.cow(vec![2].into()),
    ];
    assert_eq!(
        shown.map(Result::unwrap),
        [r#""a""#, "Some([1])", r#"["b", "c"]"#, r#""d""#, "[2]"]
    );
}

#[test]
fn what_is_lent_mutably_comes_back_also_after_a_panic() {
    let mut text = "a ".to_owned();
    let mut numbers = [1.0, 2.0];
    let mut list = vec![1];
    let mut count = 5;
    ledger().write(Output(&mut text, &mut numbers)).unwrap();
    ledger().push(&mut list, Some(&mut count), false).unwrap();
    assert!(matches!(
        ledger().push(&mut list, Some(&mut count), true),
        Err(CallError::Panicked { .. })
    ));
    assert_eq!(
        (&*text, numbers, list, count),
        ("a ledger", [2.0, 1.0], vec![1, 2, 2], 6)
    );
}

#[test]
fn an_attribute_sends_an_argument_or_a_result_by_serde() {
    assert_eq!(ledger().merge(json!(1), &json!("b")), Ok(json!([1, "b"])));
    let parse = |text| ledger().parse(text).unwrap().map_err(|error| error.kind());
    assert_eq!(
        [parse("[2]"), parse("[")],
        [Ok(json!([2])), Err(io::ErrorKind::UnexpectedEof)]
    );
}

#[test]
fn a_returned_reference_arrives_as_a_copy() {
    let (name, label): (String, Cow<'static, str>) = (ledger().name().unwrap(), ledger().label().unwrap());
    assert_eq!([&*name, &*label], ["ledger"; 2]);
}

#[interface]
trait Writer {
    fn commit(self, fails: bool) -> usize;
    fn abort(self: Box<Self>) -> usize;
}

impl Writer for Arc<()> {
    fn commit(self, fails: bool) -> usize {
        assert!(!fails, "as asked");
        Self::strong_count(&self)
    }

    fn abort(self: Box<Self>) -> usize {
        Self::strong_count(&self)
    }
}

#[test]
fn a_method_that_takes_self_drops_the_object_once() {
    let token = Arc::new(());
    let writer = || Handle::<dyn Writer>::new(token.clone());
    assert_eq!(
        [
            writer().commit(false).ok(),
            writer().commit(true).ok(),
            writer().abort().ok()
        ],
        [Some(2), None, Some(2)]
    );
    assert_eq!(Arc::strong_count(&token), 1);
}
