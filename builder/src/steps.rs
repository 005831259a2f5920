//! Names the moments between which a crash has different consequences.

/// With the `pause-points` feature, which only tests turn on, a thread waits here for as long as
/// the working folder has a file `pause at <step>`, and says so on standard error.
pub fn reached(step: &'static str) {
    tracing::trace!(step);
    #[cfg(feature = "pause-points")]
    {
        let is_wanted = || std::path::Path::new(&format!("pause at {step}")).exists();
        if is_wanted() {
            eprintln!("paused at {step}");
        }
        while is_wanted() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}
