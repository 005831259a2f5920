//! Names the moments between which a crash has different consequences.

/// With the `pause-points` feature, the first thread to reach the step that `PAUSE_AT_STEP` names
/// says so on standard error, and every thread that reaches it waits for standard input to close.
pub fn reached(step: &'static str) {
    tracing::trace!(step);
    #[cfg(feature = "pause-points")]
    if std::env::var_os("PAUSE_AT_STEP").is_some_and(|wanted| wanted == step) {
        static PAUSE: std::sync::Once = std::sync::Once::new();
        PAUSE.call_once(|| {
            eprintln!("paused at {step}");
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
        });
    }
}
