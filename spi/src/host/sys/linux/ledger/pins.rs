//! The C library's calls that nothing can undo. Using one pins the image under that call's name.

use super::{Functions, Treatment};
use crate::host::{Root, RootKind};

/// What a call leaves behind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in super::super) enum Effect {
    Thread,
    Callback,
    Pointer,
    Process,
    Unseen,
    /// Something that the image can undo, in the way given.
    Until(&'static str),
}

impl Effect {
    pub fn root(self, connector: &str, function: &str) -> Root {
        let (effect, advice) = match self {
            Self::Thread => ("starts a thread that cannot be followed", "use `pthread_create` or `std::thread`"),
            Self::Callback => ("leaves a callback with the process", "do that work in a release hook"),
            Self::Pointer => (
                "gives the C library memory of this image to keep",
                "use a variant that copies, or leave the call to the host",
            ),
            Self::Process => ("changes the whole process", "leave that to the host"),
            Self::Unseen => {
                ("takes something that the ledger cannot give back", "avoid it, or keep this connector in cache mode")
            }
            Self::Until(undo) => {
                return Root::new(
                    RootKind::Call,
                    connector,
                    format!("what it made with `{function}` is still there"),
                    format!("{undo} in a release hook"),
                );
            }
        };
        Root::new(RootKind::Call, connector, format!("it called `{function}`, which {effect}"), advice)
    }
}

pub(super) fn functions() -> Functions {
    let functions = [
        (
            "clone __clone thrd_create mq_notify getaddrinfo_a lio_listio lio_listio64
             aio_read aio_read64 aio_write aio_write64 aio_fsync aio_fsync64",
            Effect::Thread,
        ),
        (
            "on_exit tss_create sigset mcheck mcheck_pedantic mtrace
             register_printf_function register_printf_specifier register_printf_type
             svc_register xprt_register registerrpc",
            Effect::Callback,
        ),
        (
            "putenv initstate setstate hcreate hsearch addseverity sigstack profil sprofil monstartup __monstartup
             argz_add argz_add_sep argz_append argz_delete argz_insert argz_replace envz_add envz_merge envz_remove
             re_compile_pattern re_set_registers",
            Effect::Pointer,
        ),
        (
            "setenv unsetenv clearenv chdir fchdir chroot pivot_root umask nice setpriority personality
             setrlimit setrlimit64 ulimit vlimit mlockall munlockall mallopt brk
             setuid seteuid setreuid setresuid setfsuid setgid setegid setregid setresgid setfsgid
             setgroups initgroups capset setsid setpgid __setpgid setpgrp daemon login_tty unshare setns
             alarm ualarm setitimer sigignore siginterrupt closefrom close_range fcloseall
             textdomain setlogmask utmpname utmpxname re_set_syntax __nss_configure_lookup register_printf_modifier
             pthread_setattr_default_np ioperm iopl modify_ldt",
            Effect::Process,
        ),
        ("dlmopen forkpty pkey_alloc remap_file_pages rcmd rcmd_af rexec rexec_af", Effect::Unseen),
    ];
    functions.map(|(names, effect)| (names, Treatment::Pin(effect))).into()
}
