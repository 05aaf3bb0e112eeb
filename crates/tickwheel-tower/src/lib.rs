#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
pub mod grpc_timeout;
mod responses;
mod server;

pub use client::{ClientFuture, ClientLayer, ClientService, NoTimeLeft};
pub use responses::{gateway_timeout, grpc_deadline_exceeded};
pub use server::{ServerFuture, ServerLayer, ServerService};
