//! What `-v` adds: credstrap's own `tracing` events, one line each.

use std::env::consts::{ARCH, OS};
use std::fmt::Debug;

use console::style;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::{Ui, Verbosity};
use crate::system::clock;
use credstrap_core::model::one_line;

impl Ui {
    pub fn start_tracing(&self) {
        if self.verbosity == Verbosity::Verbose {
            // The SDK's own events hold requests and credentials.
            let only_ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::DEBUG);
            let _ = tracing::subscriber::set_global_default(
                tracing_subscriber::registry()
                    .with(only_ours)
                    .with(Lines(self.clone())),
            );
            tracing::debug!("credstrap {} on {OS} {ARCH}", env!("CARGO_PKG_VERSION"));
        }
    }
}

/// It writes through the [`Ui`], which keeps the lines apart from the spinners.
struct Lines(Ui);

/// The one field of a span: which of many stacks its events are about.
struct StackOfSpan(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(
        &self,
        fields: &tracing::span::Attributes<'_>,
        id: &tracing::span::Id,
        context: Context<'_, S>,
    ) {
        let Some(span) = context.span(id) else { return };
        fields.record(&mut |_: &Field, name: &dyn Debug| {
            span.extensions_mut()
                .insert(StackOfSpan(format!("{name:?}")))
        });
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let of_stack = context
            .event_span(event)
            .and_then(|span| Some(self.0.of_stack(&span.extensions().get::<StackOfSpan>()?.0)));
        let ui = of_stack.as_ref().unwrap_or(&self.0);
        let time = humantime::format_rfc3339_millis(clock::system_time());
        event.record(&mut |_: &Field, line: &dyn Debug| {
            ui.to_stderr(
                style(one_line(format!("{time} {line:?}")))
                    .dim()
                    .for_stderr(),
            )
        });
    }
}
