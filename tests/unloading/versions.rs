//! Values that grow, between the `store` fixture and hosts that were built before and after it.

use unmoor_spi::{CallError, Handle, Interface};
use unmoor_tests::{assert_contains, in_both_placements};

use crate::*;

macro_rules! versions {
    ($($module:ident { $($fields:tt)* } { $($modes:tt)* } { $($stricts:tt)* })*) => {$(
        #[allow(dead_code)]
        mod $module {
            use unmoor_spi::{Value, interface};

            #[derive(Clone, Debug, Value)]
            #[cross(grows)]
            pub struct Request { pub id: u32, pub mode: Mode, $($fields)* }
            #[derive(Clone, Debug, Value)]
            #[cross(grows)]
            pub enum Mode { #[cross(other)] Unknown, $($modes)* }
            #[derive(Debug, PartialEq, Value)]
            #[cross(grows)]
            pub enum Strict { $($stricts)* }
            #[interface]
            pub trait Growing {
                fn echo(&self, request: Request) -> (Request, String);
                fn strict(&self, mode: Strict) -> Strict;
                fn renumber(&self, request: &mut Request);
                fn renumber_all(&self, requests: &mut Vec<Request>);
            }
        }
    )*};
}

versions! {
    older {} { Fast } { First }
    newer {
        #[cross(default)] pub name: String,
        #[cross(default)] pub helper: Option<unmoor_spi::Handle<dyn unmoor_fixtures::Probe>>,
        #[cross(default = 3)] pub tries: u8,
    } { Fast, Limited { rows: u64 }, Sampled(Vec<f32>) } { First, Second, Third }
    retyped { #[cross(default)] pub name: u8 } { Fast } { First }
    reordered {} { Limited { rows: u64 }, Fast } { First }
    required { pub name: String } { Fast } { First }
}

fn store<I: Interface + ?Sized>(engine: &Engine) -> (Lease, Handle<I>) {
    let lease = engine.acquire("job", ["store"]).unwrap();
    let store = lease.get().unwrap();
    (lease, store)
}

in_both_placements! {
    fn a_newer_connector_fills_in_what_an_older_host_lacks() {
        use older::*;
        let (_lease, store) = store::<dyn Growing>(&engine());
        let (back, shown) = store.echo(Request { id: 1, mode: Mode::Fast }).unwrap();
        assert_eq!([format!("{back:?}"), shown], ["Request { id: 1, mode: Fast }", r#"Request { id: 1, mode: Fast, name: "unnamed" }"#]);
        assert_contains(store.strict(Strict::First).unwrap_err(), &["`Growing::strict` failed: `Strict` has a variant that the receiver lacks"]);
    }

    fn an_older_connector_drops_what_a_newer_host_added() {
        use newer::*;
        let engine = engine();
        let (lease, store) = store::<dyn Growing>(&engine);
        let helper = engine.acquire("helper", ["plain"]).unwrap();
        let echo = |mode| {
            let request = Request { id: 1, mode, name: "a".into(), helper: helper.get().ok(), tries: 9 };
            format!("{:?}", store.echo(request).unwrap().0)
        };
        assert_eq!(echo(Mode::Limited { rows: 2 }), r#"Request { id: 1, mode: Limited { rows: 2 }, name: "a", helper: None, tries: 3 }"#);
        assert_contains(echo(Mode::Sampled(vec![0.5])), &["mode: Unknown"]);
        assert!(matches!(store.strict(Strict::Third), Err(CallError::Refused { method: "strict", .. })));
        assert_eq!({ store }.strict(Strict::First), Ok(Strict::Second));
        // The handles that the connector had no field for are gone.
        assert_eq!(engine.release(helper).outcome, Outcome::Unloaded);
        assert_unloaded(&engine.release(lease));
    }

    fn an_older_connector_leaves_what_it_does_not_know_of_a_borrowed_value() {
        use newer::*;
        let (_lease, store) = store::<dyn Growing>(&engine());
        let request = |id| Request { id, mode: Mode::Sampled(vec![0.5]), name: "a".into(), helper: None, tries: 9 };
        let mut one = request(1);
        let mut all = vec![request(1), request(5)];
        store.renumber(&mut one).unwrap();
        assert_eq!(format!("{one:?}"), format!("{:?}", request(2)));
        // It could have reordered these, so nobody can say which had what.
        assert_contains(store.renumber_all(&mut all).unwrap_err(), &["renumber_all", "the callee has run"]);
        assert_eq!(format!("{all:?}"), format!("{:?}", [request(1), request(5)]));
        all.pop();
        store.renumber_all(&mut all).unwrap();
        assert_eq!(format!("{all:?}"), format!("{:?}", [request(2)]));
    }

    fn any_other_change_to_a_type_that_grows_is_refused_in_a_line() {
        fn refusal<I: Interface + ?Sized>(lease: &Lease) -> String {
            lease.get::<I>().unwrap_err().to_string().replace("connector `store` was built against another `Growing`: ", "")
        }
        let lease = engine().acquire("job", ["store"]).unwrap();
        assert_eq!(
            [refusal::<dyn retyped::Growing>(&lease), refusal::<dyn reordered::Growing>(&lease), refusal::<dyn required::Growing>(&lease)],
            [
                "`Request` has `name: String` in the connector, where the caller expects `name: u8`",
                "`Mode` has `Fast` in the connector, where the caller expects `Limited { rows: u64 }`",
                "`Request` has `..` in the connector, where the caller expects `name: String`",
            ]
        );
    }
}
