//! 64-bit Arm, with its standard calling convention.
//!
//! The code here suits a process with branch protection: each entry is a landing pad, jumps go through
//! x16, and a saved return address is signed. Older processors take those instructions for `nop`.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_long, c_void};

use super::{Routine, SystemCall, TlsDescriptors, TlsLookup};

pub(crate) const LINKER: &str = "ld-linux-aarch64.so.1";

pub(crate) const MACHINE: object::elf::Machine = object::elf::EM_AARCH64;

/// The version of the oldest symbols, some of which have no other.
pub(crate) const FIRST_GLIBC: &std::ffi::CStr = c"GLIBC_2.17";

/// The relocation that gives a thread-local a fixed place beside the thread's control block.
pub(crate) const STATIC_TLS_RELOCATION: object::elf::RelocationType = object::elf::R_AARCH64_TLS_TPREL;

/// Whether a file with that relocation says so in its flags. GNU ld does not see to that.
pub(crate) const IS_STATIC_TLS_FLAGGED: bool = false;

pub(crate) const TLS_DESCRIPTOR_RELOCATION: object::elf::RelocationType = object::elf::R_AARCH64_TLSDESC;

pub(crate) const TLS_DESCRIPTORS: Option<TlsDescriptors> = Some(TlsDescriptors {
    generation: tls_generation,
});

pub(crate) const PORT_FUNCTIONS: &str = "";

/// Six instructions, and up to three addresses.
pub(crate) const THUNK_SIZE: usize = 48;

const INSTRUCTION: usize = 4;

/// 4, 16 or 64 KiB, as the kernel was built.
pub(crate) fn page_size() -> usize {
    unsafe extern "C" {
        safe fn getpagesize() -> c_int;
    }
    getpagesize() as usize
}

/// The stack is always aligned here.
pub(crate) unsafe extern "C" fn tls_entry<L: TlsLookup>(variable: &[usize; 2]) -> usize {
    // SAFETY: the caller's promise.
    unsafe { L::address_of(variable) }
}

fn tls_generation() -> usize {
    let generation;
    // SAFETY: a thread's control block starts with the address of its vector of modules, which starts with this.
    unsafe {
        asm!("mrs {0}, tpidr_el0", "ldr {0}, [{0}]", "ldr {0}, [{0}]", out(reg) generation, options(readonly, nostack));
    }
    generation
}

/// Turns what was just written into code, and returns whether it could.
///
/// # Safety
///
/// These are whole pages of the caller's, which it writes no more.
pub(crate) unsafe fn make_executable(start: *mut u8, length: usize) -> bool {
    const HWCAP2_BTI: u64 = 1 << 17;
    unsafe extern "C" {
        fn __clear_cache(start: *mut u8, end: *mut u8);
    }
    // SAFETY: the caller's promise.
    unsafe {
        // Instructions are fetched past the data cache, and these addresses may have had an image's code.
        __clear_cache(start, start.add(length));
        let guard = if libc::getauxval(libc::AT_HWCAP2) & HWCAP2_BTI == 0 {
            0
        } else {
            libc::PROT_BTI
        };
        libc::mprotect(start.cast(), length, libc::PROT_READ | libc::PROT_EXEC | guard) == 0
    }
}

/// Jumps to `wrapper`, with `binding` and the return address as its first two floating-point arguments.
pub(crate) fn wrapping_thunk(binding: usize, wrapper: usize) -> Vec<u8> {
    let work = [
        0x9e67_0200, // fmov d0, x16
        0x9e67_03c1, // fmov d1, x30
    ];
    thunk(binding, work, wrapper)
}

/// Calls `wrapper` as the thunk above would, with the image's [`Arguments`] as its only other one.
pub(crate) fn variadic_thunk(binding: usize, wrapper: usize) -> Vec<u8> {
    let work = [
        0xaa10_03f1, // mov x17, x16
        0x5800_00e9, // ldr x9, wrapper
    ];
    [
        thunk(binding, work, (save_arguments as *const ()).expose_provenance()),
        wrapper.to_le_bytes().to_vec(),
    ]
    .concat()
}

/// All the registers that can have arguments. The other arguments follow.
#[repr(C, align(16))]
pub(crate) struct Arguments {
    pub words: [usize; 8],
    vectors: [u128; 8],
}

#[unsafe(naked)]
unsafe extern "C-unwind" fn save_arguments() {
    naked_asm!(
        ".cfi_startproc",
        "bti c",
        "fmov d16, x30",
        "paciasp",
        ".cfi_negate_ra_state",
        "sub sp, sp, #208",
        ".cfi_def_cfa_offset 208",
        "stp x0, x1, [sp, #16]",
        "stp x2, x3, [sp, #32]",
        "stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]",
        "stp q0, q1, [sp, #80]",
        "stp q2, q3, [sp, #112]",
        "stp q4, q5, [sp, #144]",
        "stp q6, q7, [sp, #176]",
        "fmov d0, x17",
        "fmov d1, d16",
        "stp x29, x30, [sp]",
        ".cfi_rel_offset x29, 0",
        ".cfi_rel_offset x30, 8",
        "add x0, sp, #16",
        "blr x9",
        "ldp x29, x30, [sp]",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "add sp, sp, #208",
        ".cfi_def_cfa_offset 0",
        "autiasp",
        ".cfi_negate_ra_state",
        "ret",
        ".cfi_endproc",
    )
}

/// C's `va_list`. Each kind of register is counted back from its end.
#[repr(C)]
pub(crate) struct VaList {
    stack: usize,
    words_end: usize,
    vectors_end: usize,
    next_word: i32,
    next_vector: i32,
}

impl VaList {
    /// Of those after the first `named`, which are integers or pointers.
    pub fn new(arguments: &Arguments, named: usize) -> Self {
        let start = std::ptr::from_ref(arguments).expose_provenance();
        let words = size_of_val(&arguments.words);
        let vectors = size_of_val(&arguments.vectors);
        Self {
            stack: start + words + vectors,
            words_end: start + words,
            vectors_end: start + words + vectors,
            next_word: named as i32 * 8 - words as i32,
            next_vector: -(vectors as i32),
        }
    }
}

/// Writes the return address at `caller`, and jumps to `real`.
pub(crate) fn recording_thunk(caller: usize, real: usize) -> Vec<u8> {
    let work = [
        0xc89f_fe1e, // stlr x30, [x16]
        0xd503_201f, // nop
    ];
    thunk(caller, work, real)
}

/// Does `work` with `address` in x16, and jumps to `target`. The calling convention leaves x16 and x17 free for this.
fn thunk(address: usize, work: [u32; 2], target: usize) -> Vec<u8> {
    let code = [
        0xd503_245f, // bti c
        0x5800_00b0, // ldr x16, address
        work[0],
        work[1],
        0x5800_0090, // ldr x16, target
        0xd61f_0200, // br x16
    ];
    [
        code.map(u32::to_le_bytes).as_flattened(),
        &address.to_le_bytes(),
        &target.to_le_bytes(),
    ]
    .concat()
}

/// The number of each system call that `code` makes itself, where that is a constant.
///
/// Every instruction has one size, so there is no need to know where functions start.
pub(crate) fn system_calls_in(code: &[u8], _function_of: impl Fn(usize) -> Option<usize>) -> Vec<Option<c_long>> {
    const SVC: u32 = 0xd400_0001;
    /// `mov x8, #number`, or the same for `w8`.
    const MOV: u32 = 0x5280_0008;
    const MOV_MASK: u32 = 0x7fe0_001f;
    let instructions = code.as_chunks::<INSTRUCTION>().0;
    let number = |at: usize| {
        let before = instructions[..at]
            .iter()
            .rev()
            .take(16)
            .map(|&bytes| u32::from_le_bytes(bytes));
        // Nearly all instructions have the register that they write in their lowest bits.
        let last = before.into_iter().find(|instruction| instruction & 0x1f == 8)?;
        (last & MOV_MASK == MOV).then_some(c_long::from(last >> 5 & 0xffff))
    };
    (0..instructions.len())
        .filter(|&at| instructions[at] == SVC.to_le_bytes())
        .map(number)
        .collect()
}

/// The system call that only forks, where there is one.
pub(crate) const FORK: Option<c_long> = None;

/// It has none of the older ones.
pub(crate) fn newer_system_call(number: c_long) -> c_long {
    number
}

/// Where a short function of glibc's jumps at its end. From 2.41 on, `read` and `recv` leave no frame of their own.
///
/// # Safety
///
/// It is a function that stays loaded.
pub(crate) unsafe fn tail_callee(function: usize) -> Option<usize> {
    const RET: u32 = 0xd65f_03c0;
    const B: u32 = 0b000101;
    let addresses = (function..).step_by(INSTRUCTION).take(16);
    // SAFETY: the caller's promise. This reads no further than the first way out.
    let mut code = addresses.map(|at| (at, unsafe { std::ptr::with_exposed_provenance::<u32>(at).read() }));
    let (at, last) = code.find(|&(_, instruction)| instruction == RET || instruction >> 26 == B)?;
    let distance = (last << 6).cast_signed() >> 6;
    (last != RET).then(|| at.wrapping_add_signed(distance as isize * INSTRUCTION as isize))
}

/// Calls `routine`, having written the stack pointer to `start`. [`Context::return_to`] can then
/// make it return from any depth, since this keeps all that a callee has to.
#[unsafe(naked)]
pub(crate) unsafe extern "C-unwind" fn call_with_way_out(
    argument: usize,
    routine: Routine,
    start: *mut usize,
) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "paciasp",
        ".cfi_negate_ra_state",
        ".irp register, x30, x29, x28, x27, x26, x25, x24, x23, x22, x21, x20, x19, d15, d14, d13, d12, d11, d10, d9, d8",
        "str \\register, [sp, #-16]!",
        ".cfi_adjust_cfa_offset 16",
        ".cfi_rel_offset \\register, 0",
        ".endr",
        "adr x9, 2f",
        "str x9, [sp, #8]",
        "mov x9, sp",
        "str x9, [x2]",
        "blr x1",
        "2:",
        ".irp register, d8, d9, d10, d11, d12, d13, d14, d15, x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, x30",
        "ldr \\register, [sp], #16",
        ".cfi_adjust_cfa_offset -16",
        ".cfi_restore \\register",
        ".endr",
        "autiasp",
        ".cfi_negate_ra_state",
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
                "paciasp",
                ".cfi_negate_ra_state",
                "stp x29, x30, [sp, #-16]!",
                ".cfi_def_cfa_offset 16",
                ".cfi_rel_offset x29, 0",
                ".cfi_rel_offset x30, 8",
                "blr x3",
                "bti j",
                "ldp x29, x30, [sp], #16",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "autiasp",
                ".cfi_negate_ra_state",
                "ret",
                ".Lunmoor_personality:",
                "bti c",
                "b {personality}",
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
    // SAFETY: that put it beside the last register.
    unsafe { std::ptr::with_exposed_provenance::<usize>(start).add(1).read() }
}

/// Returns from the routine that [`call_with_way_out`] called.
///
/// # Safety
///
/// As for [`Context::return_to`].
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn leave_to(start: usize, way_out: usize) -> ! {
    naked_asm!("bti c", "mov sp, x0", "ret x1")
}

/// The registers of the code that a signal interrupted. It goes on with them when the handler returns.
#[repr(transparent)]
pub(crate) struct Context(libc::mcontext_t);

impl Context {
    /// # Safety
    ///
    /// `context` is a handler's third argument, and `'a` ends before that handler does.
    pub unsafe fn of<'a>(context: *mut c_void) -> &'a mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *(&raw mut (*context.cast::<libc::ucontext_t>()).uc_mcontext).cast() }
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.sp as usize
    }

    pub fn next_instruction(&self) -> usize {
        self.0.pc as usize
    }

    /// Whether the signal cut short a system call at the place of this one, which the kernel will fail or make again.
    ///
    /// One that is yet to be made looks like the latter, and may be treated so.
    pub fn was_interrupted_at(&self, call: &SystemCall) -> bool {
        let will_repeat = self.next_instruction() + INSTRUCTION == call.resumes_at;
        self.0.sp as usize == call.stack
            && self.0.regs[8] as c_long == call.number
            && (self.will_fail(call) || will_repeat)
    }

    /// Whether the interrupted call also has the arguments of this one. An error has replaced the first.
    pub fn has_arguments_of(&self, call: &SystemCall) -> bool {
        let known = usize::from(self.will_fail(call))..call.arguments.len();
        known
            .into_iter()
            .all(|index| self.0.regs[index] as usize == call.arguments[index])
    }

    /// Makes the interrupted system call again, if that is safe, and otherwise lets it fail with `EINTR`.
    ///
    /// The first argument of `call` is from before the signal, and the thread may have begun another call since.
    /// At the same place, and with the same other arguments, a sleep is as good as the same sleep. But a wait for
    /// events could take them from the wrong descriptor, or write them to freed memory.
    pub fn repeat_call(&mut self, call: &SystemCall) {
        let is_sleep = match call.number {
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => {
                true
            }
            // `pause`, or a wait for no descriptors.
            libc::SYS_ppoll => call.arguments[1] == 0,
            libc::SYS_pselect6 => call.arguments[1..4] == [0; 3],
            _ => false,
        };
        if is_sleep && self.will_fail(call) && self.has_arguments_of(call) {
            self.0.regs[0] = call.arguments[0] as u64;
            self.0.pc -= INSTRUCTION as u64;
        }
    }

    /// Returns null from the routine that [`call_with_way_out`] called.
    ///
    /// # Safety
    ///
    /// `start` is what that wrote, on this thread, and `way_out` is from [`way_out`]. The frames since can be forgotten.
    pub unsafe fn return_to(&mut self, start: usize, way_out: usize) {
        self.0.sp = start as u64;
        self.0.pc = way_out as u64;
        self.0.regs[0] = 0;
    }

    fn will_fail(&self, call: &SystemCall) -> bool {
        self.next_instruction() == call.resumes_at && self.0.regs[0] as c_long == -c_long::from(libc::EINTR)
    }
}
