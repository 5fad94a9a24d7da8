//! What must not compile, and what the compiler says of it.

#[test]
fn each_misuse_is_refused_with_a_message_that_helps() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
