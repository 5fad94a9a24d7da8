//! x86-64, with the System V calling convention.

use libc::{c_int, c_long};

use super::{Routine, SystemCall, TlsDescriptors, TlsLookup};

pub(crate) const LINKER: &str = "ld-linux-x86-64.so.2";

pub(crate) const MACHINE: object::elf::Machine = object::elf::EM_X86_64;

/// The version of the oldest symbols, some of which have no other.
pub(crate) const FIRST_GLIBC: &std::ffi::CStr = c"GLIBC_2.2.5";

/// The relocation that gives a thread-local a fixed place beside the thread's control block.
pub(crate) const STATIC_TLS_RELOCATION: object::elf::RelocationType = object::elf::R_X86_64_TPOFF64;

/// Whether a file with that relocation says so in its flags.
pub(crate) const IS_STATIC_TLS_FLAGGED: bool = true;

pub(crate) const TLS_DESCRIPTOR_RELOCATION: object::elf::RelocationType = object::elf::R_X86_64_TLSDESC;

/// Compilers call `__tls_get_addr` instead, unless asked.
pub(crate) const TLS_DESCRIPTORS: Option<TlsDescriptors> = None;

/// glibc's functions for I/O ports and segments, which change the whole process.
pub(crate) const PORT_FUNCTIONS: &str = "ioperm iopl modify_ldt";

/// The longest thunk has 33 bytes.
pub(crate) const THUNK_SIZE: usize = 40;

pub(crate) fn page_size() -> usize {
    4096
}

/// Turns what was just written into code, and returns whether it could.
///
/// # Safety
///
/// These are whole pages of the caller's, which it writes no more.
pub(crate) unsafe fn make_executable(start: *mut u8, length: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::mprotect(start.cast(), length, libc::PROT_READ | libc::PROT_EXEC) == 0 }
}

/// Jumps to `wrapper`, with `binding` and the return address as its first two floating-point arguments.
pub(crate) fn wrapping_thunk(binding: usize, wrapper: usize) -> Vec<u8> {
    [
        load_r11(binding),
        vec![0x66, 0x49, 0x0f, 0x6e, 0xc3], // movq xmm0, r11
        vec![0xf3, 0x0f, 0x7e, 0x0c, 0x24], // movq xmm1, [rsp]
        jump(wrapper),
    ]
    .concat()
}

/// Calls `wrapper` as the thunk above would, with the image's [`Arguments`] as its only other one.
pub(crate) fn variadic_thunk(binding: usize, wrapper: usize) -> Vec<u8> {
    [
        &[0x49, 0xba][..], // movabs r10, binding
        &binding.to_le_bytes(),
        &[0x48, 0xb8], // movabs rax, wrapper
        &wrapper.to_le_bytes(),
        &jump((save_arguments as *const ()).expose_provenance()),
    ]
    .concat()
}

/// All the registers that can have arguments. The return address follows, and then the other arguments.
#[repr(C, align(16))]
pub(crate) struct Arguments {
    pub words: [usize; 6],
    vectors: [u128; 8],
}

#[unsafe(naked)]
unsafe extern "C-unwind" fn save_arguments() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        ".irp register, xmm7, xmm6, xmm5, xmm4, xmm3, xmm2, xmm1, xmm0",
        "sub rsp, 16",
        ".cfi_adjust_cfa_offset 16",
        "movups [rsp], \\register",
        ".endr",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdi, rsp",
        "movq xmm0, r10",
        "movq xmm1, qword ptr [rsp + {size} + 8]",
        "call rax",
        "add rsp, {size} + 8",
        ".cfi_def_cfa_offset 8",
        "ret",
        ".cfi_endproc",
        size = const size_of::<Arguments>(),
    )
}

/// Calls `L` with the stack aligned. GCC before 5.3 calls `__tls_get_addr` without seeing to that.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn tls_entry<L: TlsLookup>(_: &[usize; 2]) -> usize {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "and rsp, -16",
        "call {lookup}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        lookup = sym L::address_of,
    )
}

/// C's `va_list`.
#[repr(C)]
pub(crate) struct VaList {
    next_word: u32,
    next_vector: u32,
    stack: usize,
    registers: usize,
}

impl VaList {
    /// Of those after the first `named`, which are integers or pointers.
    pub fn new(arguments: &Arguments, named: usize) -> Self {
        let registers = std::ptr::from_ref(arguments).expose_provenance();
        // Past the word that aligns the stack, and the return address.
        let stack = registers + size_of::<Arguments>() + 16;
        Self {
            next_word: named as u32 * 8,
            next_vector: size_of_val(&arguments.words) as u32,
            stack,
            registers,
        }
    }
}

/// Writes the return address at `caller`, and jumps to `real`.
pub(crate) fn recording_thunk(caller: usize, real: usize) -> Vec<u8> {
    [
        load_r11(caller),
        vec![0x4c, 0x8b, 0x14, 0x24], // mov r10, [rsp]
        vec![0x4d, 0x89, 0x13],       // mov [r11], r10
        jump(real),
    ]
    .concat()
}

/// `movabs r11, value`. The calling convention leaves r11 free for this.
fn load_r11(value: usize) -> Vec<u8> {
    [&[0x49, 0xbb][..], &value.to_le_bytes()].concat()
}

/// `movabs r11, target; jmp r11`.
fn jump(target: usize) -> Vec<u8> {
    [load_r11(target), vec![0x41, 0xff, 0xe3]].concat()
}

/// The number of each system call that `code` makes itself, where that is a constant.
///
/// `function_of` gives the start of the function that has an offset, if that is known.
pub(crate) fn system_calls_in(code: &[u8], function_of: impl Fn(usize) -> Option<usize>) -> Vec<Option<c_long>> {
    // Most of these are within other instructions, so only decoding from a known start can tell.
    let mut functions: Vec<(Option<usize>, usize)> = Vec::new();
    for at in memchr::memmem::find_iter(code, &[0x0f, 0x05]) {
        let start = function_of(at);
        functions.pop_if(|&mut (last, _)| last.is_some() && last == start);
        functions.push((start, at + 2));
    }
    let calls = |(start, end): (Option<usize>, usize)| start.map_or(vec![None], |start| decode(&code[start..end]));
    functions.into_iter().flat_map(calls).collect()
}

fn decode(function: &[u8]) -> Vec<Option<c_long>> {
    use iced_x86::{Decoder, DecoderOptions, Mnemonic, Register};
    let mut calls = Vec::new();
    let mut number = None;
    for instruction in Decoder::new(64, function, DecoderOptions::NONE) {
        let names_rax = [Register::EAX, Register::RAX].contains(&instruction.op0_register());
        match instruction.mnemonic() {
            Mnemonic::Syscall => calls.push(number.take()),
            Mnemonic::Mov if names_rax => number = instruction.try_immediate(1).ok().map(|number| number as c_long),
            Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret => number = None,
            _ if names_rax => number = None,
            _ => {}
        }
    }
    calls
}

/// The system call that only forks, where there is one.
pub(crate) const FORK: Option<c_long> = Some(libc::SYS_fork);

/// For a system call that newer processors lack, the one that the ledger treats alike.
pub(crate) fn newer_system_call(number: c_long) -> c_long {
    match number {
        libc::SYS_open | libc::SYS_creat => libc::SYS_openat,
        libc::SYS_epoll_create => libc::SYS_epoll_create1,
        libc::SYS_eventfd => libc::SYS_eventfd2,
        libc::SYS_inotify_init => libc::SYS_inotify_init1,
        libc::SYS_signalfd => libc::SYS_signalfd4,
        libc::SYS_pipe => libc::SYS_pipe2,
        libc::SYS_dup2 => libc::SYS_dup3,
        libc::SYS_epoll_wait => libc::SYS_epoll_pwait,
        libc::SYS_poll | libc::SYS_pause => libc::SYS_ppoll,
        libc::SYS_select => libc::SYS_pselect6,
        _ => number,
    }
}

/// Where a short function of glibc's jumps at its end. Here none that waits does, having arguments to push.
///
/// # Safety
///
/// It is a function that stays loaded.
pub(crate) unsafe fn tail_callee(_function: usize) -> Option<usize> {
    None
}

/// Calls `routine`, having written the stack pointer to `start`. [`Context::return_to`] can then
/// make it return from any depth, since this keeps all that a callee has to.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn call_with_way_out(
    argument: usize,
    routine: Routine,
    start: *mut usize,
) -> usize {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".irp register, rbp, rbx, r12, r13, r14, r15",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        "sub rsp, 8",
        ".cfi_adjust_cfa_offset 8",
        "mov [rdx], rsp",
        "call rsi",
        "add rsp, 8",
        ".cfi_adjust_cfa_offset -8",
        ".irp register, r15, r14, r13, r12, rbx, rbp",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".cfi_restore \\register",
        ".endr",
        "ret",
        ".cfi_endproc",
    )
}

/// Defines `$name`, which calls a function from a frame that has the personality routine `$personality`.
///
/// The unwinder finds the routine by its distance, so it is given a jump that is sure to be in this file.
macro_rules! frame_with_personality {
    ($name:ident, $personality:ident) => {
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name(first: usize, second: usize, third: usize, function: usize) -> std::ffi::c_int {
            std::arch::naked_asm!(
                ".cfi_startproc",
                ".cfi_personality 0x1b, .Lunmoor_personality",
                "sub rsp, 8",
                ".cfi_adjust_cfa_offset 8",
                "call rcx",
                "endbr64",
                "add rsp, 8",
                ".cfi_adjust_cfa_offset -8",
                "ret",
                ".Lunmoor_personality:",
                "endbr64",
                "jmp {personality}",
                ".cfi_endproc",
                personality = sym $personality,
            )
        }
    };
}
pub(crate) use frame_with_personality;

/// The address that the routine will return to.
///
/// # Safety
///
/// `start` is what [`call_with_way_out`] wrote on this thread.
pub(crate) unsafe fn way_out(start: usize) -> usize {
    // SAFETY: the call pushed it below `start`.
    unsafe { std::ptr::with_exposed_provenance::<usize>(start).sub(1).read() }
}

/// Returns from the routine that [`call_with_way_out`] called.
///
/// # Safety
///
/// As for [`Context::return_to`].
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave_to(start: usize, way_out: usize) -> ! {
    std::arch::naked_asm!("mov rsp, rdi", "push rsi", "ret")
}

/// The registers of the code that a signal interrupted. It goes on with them when the handler returns.
#[repr(transparent)]
pub(crate) struct Context(libc::mcontext_t);

impl Context {
    const SYSCALL_LENGTH: usize = 2;

    /// # Safety
    ///
    /// `context` is a handler's third argument, and `'a` ends before that handler does.
    pub unsafe fn of<'a>(context: *mut std::ffi::c_void) -> &'a mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *(&raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext).cast() }
    }

    pub fn stack_pointer(&self) -> usize {
        self.get(libc::REG_RSP)
    }

    pub fn next_instruction(&self) -> usize {
        self.get(libc::REG_RIP)
    }

    /// Whether the signal cut short a system call at the place of this one, which the kernel will fail or make again.
    pub fn was_interrupted_at(&self, call: &SystemCall) -> bool {
        let at = self.next_instruction();
        let result = self.get(libc::REG_RAX) as c_long;
        let will_fail = at == call.resumes_at && result == -c_long::from(libc::EINTR);
        let will_repeat = at + Self::SYSCALL_LENGTH == call.resumes_at && result == call.number;
        // The instruction leaves its end in rcx, which tells it from one that has not run yet.
        self.get(libc::REG_RSP) == call.stack
            && self.get(libc::REG_RCX) == call.resumes_at
            && (will_fail || will_repeat)
    }

    /// Whether the interrupted call also has the arguments of this one.
    pub fn has_arguments_of(&self, call: &SystemCall) -> bool {
        use libc::{REG_R8, REG_R9, REG_R10, REG_RDI, REG_RDX, REG_RSI};
        [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9].map(|register| self.get(register)) == call.arguments
    }

    /// Makes the interrupted system call again. Its arguments are still in their registers.
    pub fn repeat_call(&mut self, call: &SystemCall) {
        self.set(libc::REG_RAX, call.number as usize);
        self.set(libc::REG_RIP, call.resumes_at - Self::SYSCALL_LENGTH);
    }

    /// Returns null from the routine that [`call_with_way_out`] called.
    ///
    /// # Safety
    ///
    /// `start` is what that wrote, on this thread, and `way_out` is from [`way_out`]. The frames since can be forgotten.
    pub unsafe fn return_to(&mut self, start: usize, way_out: usize) {
        self.set(libc::REG_RSP, start);
        self.set(libc::REG_RIP, way_out);
        self.set(libc::REG_RAX, 0);
    }

    fn get(&self, register: c_int) -> usize {
        self.0.gregs[register as usize] as usize
    }

    fn set(&mut self, register: c_int, value: usize) {
        self.0.gregs[register as usize] = value as i64;
    }
}
