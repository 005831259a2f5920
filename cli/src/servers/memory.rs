//! Keeps a server's resident memory close to what it uses.

use std::{sync::LazyLock, thread, time::Duration};

const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// Huge pages come to hold a few hundred MB more, which whoever sets a smaller cache does not have.
const LEAST_CACHE_FOR_HUGE_PAGES: u64 = 256 << 20;

static WITHHELD: LazyLock<bool> = LazyLock::new(huge_pages::withhold);

/// To be called before the runtime starts its threads.
pub fn start_small() {
    LazyLock::force(&WITHHELD);
}

pub fn look_after(cache_bytes: u64) {
    let mut may_grow = *WITHHELD && cache_bytes >= LEAST_CACHE_FOR_HUGE_PAGES;
    thread::spawn(move || {
        loop {
            thread::sleep(CHECK_INTERVAL);
            may_grow = may_grow && !huge_pages::allow_if_large();
            // The allocator returns freed pages only while it is called, and a load ends in quiet.
            mimalloc::collect(false);
        }
    });
}

/// Huge pages speed up searches, but would triple an idle server's memory.
#[cfg(target_os = "linux")]
mod huge_pages {
    use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

    const LARGE_KIB: u64 = 32 << 10;

    /// False if they were off already, which then stays so.
    pub fn withhold() -> bool {
        transparent_huge_pages_are_disabled() == Ok(false)
            && disable_transparent_huge_pages(true).is_ok()
    }

    pub fn allow_if_large() -> bool {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let heap = status.lines().find_map(|line| line.strip_circumfix("RssAnon:", "kB"));
        let heap_kib = heap.and_then(|heap| heap.trim().parse().ok()).unwrap_or(u64::MAX);
        heap_kib > LARGE_KIB && disable_transparent_huge_pages(false).is_ok()
    }
}

#[cfg(not(target_os = "linux"))]
mod huge_pages {
    pub fn withhold() -> bool {
        false
    }

    pub fn allow_if_large() -> bool {
        true
    }
}
