//! The macros. Each use has static metadata of its own, by which subscribers filter.

/// Logs at a constant [`Level`](crate::Level). The arguments are evaluated only if it is
/// [`enabled!`](crate::enabled).
#[macro_export]
macro_rules! log {
    ($level:expr, target: $target:expr, $($format:tt)+) => {
        if $crate::enabled!(target: $target, $level) {
            let metadata = {
                use $crate::__private::tracing_core as tracing;
                static CALLSITE: tracing::callsite::DefaultCallsite =
                    tracing::callsite::DefaultCallsite::new(&METADATA);
                static METADATA: tracing::Metadata<'static> = tracing::metadata! {
                    name: concat!("event ", file!(), ":", line!()),
                    target: $target,
                    level: $level,
                    fields: &["message"],
                    callsite: &CALLSITE,
                    kind: tracing::metadata::Kind::EVENT,
                };
                &METADATA
            };
            $crate::__private::log(metadata, format_args!($($format)+));
        }
    };
    ($level:expr, $($format:tt)+) => {
        $crate::log!($level, target: module_path!(), $($format)+)
    };
}

/// Whether a record of this level could be logged, with an optional `target: EXPR,` before it. A
/// subscriber may still filter it out.
#[macro_export]
macro_rules! enabled {
    (target: $target:expr, $level:expr) => {
        $crate::__private::enabled($target, $level)
    };
    ($level:expr) => {
        $crate::__private::enabled(module_path!(), $level)
    };
}

/// Logs an error: an optional `target: CONSTANT,` and then format arguments.
#[macro_export]
macro_rules! error {
    ($($arguments:tt)+) => { $crate::log!($crate::Level::ERROR, $($arguments)+) };
}

/// Like [`error!`], at the level `WARN`.
#[macro_export]
macro_rules! warn {
    ($($arguments:tt)+) => { $crate::log!($crate::Level::WARN, $($arguments)+) };
}

/// Like [`error!`], at the level `INFO`.
#[macro_export]
macro_rules! info {
    ($($arguments:tt)+) => { $crate::log!($crate::Level::INFO, $($arguments)+) };
}

/// Like [`error!`], at the level `DEBUG`.
#[macro_export]
macro_rules! debug {
    ($($arguments:tt)+) => { $crate::log!($crate::Level::DEBUG, $($arguments)+) };
}

/// Like [`error!`], at the level `TRACE`.
#[macro_export]
macro_rules! trace {
    ($($arguments:tt)+) => { $crate::log!($crate::Level::TRACE, $($arguments)+) };
}
