//! Installs the subscriber at the load, as a program would in `main`, and logs within a span.

unmoor_spi::connector!(
    name = "tracing-subscriber",
    init = tracing_subscriber::fmt::init,
    logs = own
);
unmoor_spi::exercise!(work);

fn work() {
    assert!(tracing::dispatcher::get_default(|current| {
        !current.is::<tracing::subscriber::NoSubscriber>()
    }));
    tracing::info_span!("copy", table = "orders").in_scope(|| tracing::debug!(rows = 42, "copied"));
}
