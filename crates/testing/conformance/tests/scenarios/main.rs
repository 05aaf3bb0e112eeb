//! Behaviour that is the same on every executor. Each scenario is written once.

mod blocking_code;
mod budgets;
mod cancelling;
mod cancelling_busy_blocks;
mod deadlines;
mod delay_queue;
mod extremes;
mod fairness;
mod idle_scope;
mod idle_sink;
mod idle_stream;
mod interval;
mod io;
mod nesting;
mod orphans;
mod scale;
mod shield;
mod sleeps;
mod suspend;
mod websocket;
mod websocket_sends;
