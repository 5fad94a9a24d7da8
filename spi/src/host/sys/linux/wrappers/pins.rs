//! The C library's calls that nothing can undo. Using one pins the image, or is an effect, under that call's name.

use super::call::Functions;
use crate::host::sys::linux::arch::PORT_FUNCTIONS;
use crate::host::sys::linux::intercept::imports::Treatment;
use crate::host::sys::linux::intercept::side_effects::SideEffect;

pub(crate) fn functions() -> Functions {
    let functions = [
        (
            "clone __clone mq_notify getaddrinfo_a lio_listio lio_listio64
             aio_read aio_read64 aio_write aio_write64 aio_fsync aio_fsync64",
            SideEffect::Thread,
        ),
        (
            "on_exit sigset mcheck mcheck_pedantic mtrace
             svc_register xprt_register registerrpc",
            SideEffect::Callback,
        ),
        (
            "putenv hcreate hsearch addseverity sigstack profil sprofil monstartup __monstartup
             argz_add argz_add_sep argz_append argz_delete argz_insert argz_replace envz_add envz_merge envz_remove
             re_compile_pattern re_set_registers",
            SideEffect::Pointer,
        ),
        (
            "setenv unsetenv clearenv chdir fchdir chroot pivot_root umask nice setpriority personality
             setrlimit setrlimit64 ulimit vlimit mlockall munlockall mallopt
             setuid seteuid setreuid setresuid setfsuid setgid setegid setregid setresgid setfsgid
             setgroups initgroups capset setsid setpgrp daemon login_tty unshare setns
             sigignore siginterrupt closefrom@34 close_range@34 fcloseall
             textdomain setlogmask utmpname utmpxname re_set_syntax __nss_configure_lookup
             pthread_setattr_default_np getopt __posix_getopt getopt_long getopt_long_only",
            SideEffect::Process,
        ),
        (PORT_FUNCTIONS, SideEffect::Process),
        ("alarm ualarm setitimer", SideEffect::Timer),
        (
            "brk dlmopen forkpty pkey_alloc mseal@43 remap_file_pages rcmd rcmd_af rexec rexec_af",
            SideEffect::Unseen,
        ),
    ];
    functions
        .map(|(names, effect)| (names, Treatment::LastingCall(effect)))
        .into()
}
