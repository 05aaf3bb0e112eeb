//! Idle limits: on a scope, and in each wrapper.

mod io;
mod scope;
mod sink;
mod stream;
mod websocket;
mod websocket_sends;
