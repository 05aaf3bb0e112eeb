//! Idle limits: on a scope, and in each wrapper.

mod busy;
mod io;
mod scope;
mod sink;
mod stream;
mod websocket;
mod websocket_sends;
