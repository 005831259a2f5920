//! Takes the system's randomness away from this binary. tokio seeds `select!` and the order in which
//! `watch` wakes its receivers from std's hash keys, and has no stable way to be given a seed. On
//! Linux, std fetches those keys through a weak `getrandom` so that it can be replaced like this.

#![cfg(target_os = "linux")]
#![expect(unsafe_code, reason = "it stands in for a function of libc")]

/// # Safety
///
/// As for libc's: `buffer` has room for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, length: usize, _flags: u32) -> isize {
    // SAFETY: the caller vouches for the room.
    unsafe { buffer.write_bytes(0x5a, length) };
    length as isize
}
